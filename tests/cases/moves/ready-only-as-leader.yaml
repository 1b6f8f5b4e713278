apiVersion: v1
kind: Namespace
metadata: {name: lease}
---
apiVersion: v1
kind: Node
metadata:
  name: lease-1
  labels: {kubernetes.io/hostname: lease-1, case: lease, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: lease-2
  labels: {kubernetes.io/hostname: lease-2, case: lease, berth.dev/simulated: 'true'}
  annotations: {berth.dev/simulated-ready-after: never}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: plugin, namespace: lease}
spec:
  replicas: 1
  selector:
    matchLabels: {app: plugin}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  template:
    metadata:
      labels: {app: plugin}
    spec:
      nodeSelector: {case: lease}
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
                values: [lease-1]
