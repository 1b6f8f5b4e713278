apiVersion: v1
kind: Namespace
metadata: {name: roll}
---
apiVersion: v1
kind: Node
metadata:
  name: roll-spot-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: roll-spot-1, topology.kubernetes.io/zone: a, pool: roll-spot}
  annotations: {berth.dev/simulated-ready-after: '4', berth.dev/simulated-delete-after: '2'}
status:
  capacity: {cpu: 4500m, memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: roll-spot-2
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: roll-spot-2, topology.kubernetes.io/zone: a, pool: roll-spot}
  annotations: {berth.dev/simulated-ready-after: '4', berth.dev/simulated-delete-after: '2'}
status:
  capacity: {cpu: 4500m, memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: roll-od-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: roll-od-1, topology.kubernetes.io/zone: a, pool: roll-od}
  annotations: {berth.dev/simulated-ready-after: '4', berth.dev/simulated-delete-after: '2'}
status:
  capacity: {cpu: '16', memory: 32Gi, pods: '58'}
---
apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata: {name: web, namespace: roll}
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
          values: [roll-spot]
    - name: on-demand
      nodeSelectorTerm:
        matchExpressions:
        - key: pool
          operator: In
          values: [roll-od]
