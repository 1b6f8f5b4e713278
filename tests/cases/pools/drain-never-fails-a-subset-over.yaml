apiVersion: v1
kind: Namespace
metadata: {name: last}
---
apiVersion: v1
kind: Node
metadata:
  name: last-spot
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: last-spot, pool: last-spot}
---
apiVersion: v1
kind: Node
metadata:
  name: last-od
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: last-od, pool: last-od}
---
apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata: {name: web, namespace: last}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    deploymentTemplate:
      spec:
        template:
          metadata: {labels: {app: web}}
          spec:
            containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
  topology:
    scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 5}}
    subsets:
      - {name: spot, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [last-spot]}]}}
      - {name: on-demand, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [last-od]}]}}
---
apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata: {name: db, namespace: last}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    statefulSetTemplate:
      spec:
        template:
          metadata: {labels: {app: db}}
          spec:
            containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
  topology:
    scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 5}}
    subsets:
      - {name: spot, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [last-spot]}]}}
      - {name: on-demand, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [last-od]}]}}
