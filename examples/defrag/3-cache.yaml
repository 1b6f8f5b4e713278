# One replica takes 6 CPUs of zone 1. The other waits for the second node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  namespace: demo-defrag
spec:
  replicas: 2
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      schedulerName: berth
      nodeSelector: {pool: defrag}
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
          resources:
            limits: {cpu: "6", memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cache
  namespace: demo-defrag
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: cache}
