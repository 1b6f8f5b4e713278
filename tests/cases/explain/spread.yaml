apiVersion: v1
kind: Namespace
metadata: {name: burst}
---
apiVersion: v1
kind: Node
metadata:
  name: burst-1
  labels: {kubernetes.io/hostname: burst-1, case: burst, berth.dev/simulated: 'true'}
status:
  capacity: {cpu: '2', memory: 8Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: burst-2
  labels: {kubernetes.io/hostname: burst-2, case: burst, berth.dev/simulated: 'true', type: virtual}
spec:
  taints:
  - {key: virtual, effect: NoSchedule}
---
apiVersion: apps.kruise.io/v1alpha1
kind: WorkloadSpread
metadata: {name: web, namespace: burst}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  subsets:
  - name: fixed
    requiredNodeSelectorTerm:
      matchExpressions:
      - key: type
        operator: NotIn
        values: [virtual]
  - name: elastic
    requiredNodeSelectorTerm:
      matchExpressions:
      - key: type
        operator: In
        values: [virtual]
    tolerations:
    - {key: virtual, operator: Exists}
  scheduleStrategy:
    type: Adaptive
    adaptive: {rescheduleCriticalSeconds: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: burst}
spec:
  replicas: 5
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {case: burst}
      containers:
      - name: app
        image: example.org/app:1
        resources:
          requests: {cpu: '1'}
      schedulingGates:
      - {name: berth.dev/spread}
