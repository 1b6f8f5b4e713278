apiVersion: v1
kind: Namespace
metadata: {name: down}
---
apiVersion: v1
kind: Node
metadata:
  name: down-a
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: down-a, pool: down}
---
apiVersion: v1
kind: Node
metadata:
  name: down-b
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: down-b, pool: down}
  annotations: {berth.dev/simulated-ready-after: "10"}
spec: {unschedulable: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: down}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {pool: down}
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
