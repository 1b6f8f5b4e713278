apiVersion: v1
kind: Namespace
metadata: {name: old}
---
apiVersion: v1
kind: Node
metadata:
  name: old-1
  labels: {kubernetes.io/hostname: old-1, case: old, berth.dev/simulated: 'true', z: a}
---
apiVersion: v1
kind: Node
metadata:
  name: old-2
  labels: {kubernetes.io/hostname: old-2, case: old, berth.dev/simulated: 'true', z: b}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: old}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {case: old}
      containers:
      - name: app
        image: example.org/app:1
        resources:
          requests: {cpu: 100m}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              - key: kubernetes.io/hostname
                operator: In
                values: [old-2]
---
apiVersion: apps.kruise.io/v1beta1
kind: WorkloadSpread
metadata: {name: web, namespace: old}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  subsets:
  - name: a
    maxReplicas: 3
    preferredNodeSelectorTerms:
    - weight: 20
      preference:
        matchExpressions:
        - key: z
          operator: In
          values: [a]
    - weight: 10
      preference:
        matchExpressions:
        - key: z
          operator: In
          values: [b]
  - name: b
    preferredNodeSelectorTerms:
    - weight: 10
      preference:
        matchExpressions:
        - key: z
          operator: In
          values: [a]
    - weight: 20
      preference:
        matchExpressions:
        - key: z
          operator: In
          values: [b]
