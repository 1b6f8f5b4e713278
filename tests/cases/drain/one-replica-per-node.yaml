# Three replicas that exclude each other, on three nodes.
apiVersion: v1
kind: Namespace
metadata: {name: anti}
---
apiVersion: v1
kind: Node
metadata:
  name: anti-1
  labels: {kubernetes.io/hostname: anti-1, case: anti, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: anti-2
  labels: {kubernetes.io/hostname: anti-2, case: anti, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: anti-3
  labels: {kubernetes.io/hostname: anti-3, case: anti, berth.dev/simulated: 'true'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: proxy, namespace: anti}
spec:
  replicas: 3
  selector:
    matchLabels: {app: proxy}
  template:
    metadata:
      labels: {app: proxy}
    spec:
      nodeSelector: {case: anti}
      containers:
      - name: app
        image: example.org/app:1
        resources:
          requests: {cpu: 100m}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app: proxy}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: proxy, namespace: anti}
spec:
  selector:
    matchLabels: {app: proxy}
  maxUnavailable: 1
