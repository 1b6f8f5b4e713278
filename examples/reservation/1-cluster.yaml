# One simulated node, filled by two replicas. Their budget allows no disruption for now.
apiVersion: v1
kind: Namespace
metadata:
  name: demo-reservation
---
apiVersion: v1
kind: Node
metadata:
  name: worn
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: worn
    pool: reservation
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: demo-reservation}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      schedulerName: berth
      nodeSelector: {pool: reservation}
      containers:
        - name: db
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "8"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: demo-reservation}
spec:
  maxUnavailable: 0
  selector: {matchLabels: {app: db}}
