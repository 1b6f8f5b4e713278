apiVersion: v1
kind: Namespace
metadata: {name: grace}
---
apiVersion: v1
kind: Node
metadata:
  name: grace-1
  labels: {kubernetes.io/hostname: grace-1, case: grace, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: grace-2
  labels: {kubernetes.io/hostname: grace-2, case: grace, berth.dev/simulated: 'true'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: grace}
spec:
  replicas: 4
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
      annotations: {berth.dev/simulated-delete-after: '20'}
    spec:
      nodeSelector: {case: grace}
      containers:
      - name: app
        image: example.org/app:1
        resources:
          requests: {cpu: 100m}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              - key: kubernetes.io/hostname
                operator: In
                values: [grace-1]
      terminationGracePeriodSeconds: 600
