apiVersion: v1
kind: Namespace
metadata:
  name: notice
  labels: {berth.dev/move-on-drain: enabled}
---
apiVersion: v1
kind: Node
metadata:
  name: notice-spot-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: notice-spot-1, topology.kubernetes.io/zone: a, pool: notice-spot}
  annotations: {berth.dev/simulated-ready-after: '4', berth.dev/simulated-delete-after: '2'}
status:
  capacity: {cpu: '8', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: notice-od-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: notice-od-1, topology.kubernetes.io/zone: a, pool: notice-od}
  annotations: {berth.dev/simulated-ready-after: '4', berth.dev/simulated-delete-after: '2'}
status:
  capacity: {cpu: '16', memory: 32Gi, pods: '58'}
---
apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata: {name: web, namespace: notice}
spec:
  replicas: 10
  selector:
    matchLabels: {app: web}
  template:
    deploymentTemplate:
      metadata:
        labels: {app: web}
      spec:
        template:
          metadata:
            labels: {app: web}
            annotations: {berth.dev/simulated-ready-after: '10'}
          spec:
            containers:
            - name: app
              image: registry.k8s.io/pause:3.10
              resources:
                requests: {cpu: '1', memory: 512Mi}
  topology:
    scheduleStrategy: {type: Adaptive}
    subsets:
    - name: spot
      maxReplicas: 70%
      nodeSelectorTerm:
        matchExpressions:
        - key: pool
          operator: In
          values: [notice-spot]
    - name: on-demand
      nodeSelectorTerm:
        matchExpressions:
        - key: pool
          operator: In
          values: [notice-od]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: notice}
spec:
  selector:
    matchLabels: {app: web}
  maxUnavailable: 1
