apiVersion: v1
kind: Namespace
metadata: {name: closed}
---
apiVersion: v1
kind: Namespace
metadata: {name: closed-other}
---
apiVersion: v1
kind: Node
metadata:
  name: closed-a
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: closed-a, pool: closed}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: closed}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {pool: closed}
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: bystander, namespace: closed-other}
spec:
  replicas: 0
  selector: {matchLabels: {app: bystander}}
  template:
    metadata: {labels: {app: bystander}}
    spec:
      nodeSelector: {pool: closed}
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
