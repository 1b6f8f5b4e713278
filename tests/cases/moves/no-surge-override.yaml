apiVersion: v1
kind: Namespace
metadata: {name: nosurge}
---
apiVersion: v1
kind: Node
metadata:
  name: nosurge-1
  labels: {kubernetes.io/hostname: nosurge-1, case: nosurge, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: nosurge-2
  labels: {kubernetes.io/hostname: nosurge-2, case: nosurge, berth.dev/simulated: 'true'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: nosurge}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {case: nosurge}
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
                values: [nosurge-1]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: nosurge}
spec:
  selector:
    matchLabels: {app: web}
  minAvailable: 2
