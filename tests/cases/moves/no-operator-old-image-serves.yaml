apiVersion: v1
kind: Namespace
metadata: {name: gone}
---
apiVersion: v1
kind: Node
metadata:
  name: gone-a
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: gone-a, pool: gone}
---
apiVersion: v1
kind: Node
metadata:
  name: gone-b
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: gone-b, pool: gone}
spec: {unschedulable: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: gone}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {pool: gone}
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
