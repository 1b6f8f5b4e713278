# Three small pods, which the kubelet puts in zone 0.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: demo-defrag
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: berth
      nodeSelector: {pool: defrag}
      containers:
        - name: app
          image: registry.k8s.io/pause:3.10
          resources:
            limits: {cpu: "2", memory: 2Gi}
