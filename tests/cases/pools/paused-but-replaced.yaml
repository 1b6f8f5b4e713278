apiVersion: v1
kind: Namespace
metadata: {name: paused}
---
apiVersion: v1
kind: Node
metadata:
  name: paused-spot
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: paused-spot, pool: paused-spot}
---
apiVersion: v1
kind: Node
metadata:
  name: paused-od
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: paused-od, pool: paused-od}
---
apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata: {name: web, namespace: paused}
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
      - {name: spot, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [paused-spot]}]}}
      - {name: on-demand, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [paused-od]}]}}
