apiVersion: v1
kind: Namespace
metadata: {name: undo}
---
apiVersion: v1
kind: Node
metadata:
  name: undo-spot
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: undo-spot, pool: undo-spot}
---
apiVersion: v1
kind: Node
metadata:
  name: undo-od
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: undo-od, pool: undo-od}
---
apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata: {name: web, namespace: undo}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    deploymentTemplate:
      spec:
        template:
          metadata: {labels: {app: web}}
          spec:
            containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
  topology:
    subsets:
      - {name: spot, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [undo-spot]}]}}
      - {name: on-demand, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [undo-od]}]}}
