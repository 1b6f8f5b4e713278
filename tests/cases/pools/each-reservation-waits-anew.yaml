apiVersion: v1
kind: Namespace
metadata: {name: each}
---
apiVersion: v1
kind: Node
metadata:
  name: each-spot
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: each-spot, pool: each-spot}
---
apiVersion: v1
kind: Node
metadata:
  name: each-od
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: each-od, pool: each-od}
---
apiVersion: apps.kruise.io/v1beta1
kind: WorkloadSpread
metadata: {name: db, namespace: each}
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}
  scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 20}}
  subsets:
    - {name: spot, requiredNodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [each-spot]}]}}
    - {name: on-demand, requiredNodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [each-od]}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: each}
spec:
  replicas: 3
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      schedulingGates: [{name: berth.dev/spread}]
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
