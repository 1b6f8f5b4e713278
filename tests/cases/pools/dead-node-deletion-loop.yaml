apiVersion: v1
kind: Namespace
metadata: {name: dead}
---
apiVersion: v1
kind: Node
metadata:
  name: dead-a
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: dead-a, pool: dead-spot}
status: {capacity: {cpu: "64", memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata:
  name: dead-b
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: dead-b, pool: dead-spot}
---
apiVersion: v1
kind: Node
metadata:
  name: dead-od
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: dead-od, pool: dead-od}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: filler, namespace: dead}
spec:
  replicas: 1
  selector: {matchLabels: {app: filler}}
  template:
    metadata: {labels: {app: filler}}
    spec:
      nodeName: dead-b
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "12"}}}]
---
apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata: {name: united, namespace: dead}
spec:
  replicas: 2
  selector: {matchLabels: {app: united}}
  template:
    deploymentTemplate:
      spec:
        template:
          metadata: {labels: {app: united}}
          spec:
            tolerations: [{operator: Exists}]
            containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
  topology:
    scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 4}}
    subsets:
      - {name: spot, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [dead-spot]}]}}
      - {name: on-demand, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [dead-od]}]}}
---
apiVersion: apps.kruise.io/v1beta1
kind: WorkloadSpread
metadata: {name: spread, namespace: dead}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: spread}
  scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 4}}
  subsets:
    - {name: spot, requiredNodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [dead-spot]}]}}
    - {name: on-demand, requiredNodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [dead-od]}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: spread, namespace: dead}
spec:
  replicas: 2
  selector: {matchLabels: {app: spread}}
  template:
    metadata: {labels: {app: spread}}
    spec:
      schedulingGates: [{name: berth.dev/spread}]
      tolerations: [{operator: Exists}]
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
