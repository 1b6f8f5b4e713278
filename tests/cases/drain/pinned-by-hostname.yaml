# A storage daemon that its node selector pins to one node.
apiVersion: v1
kind: Namespace
metadata: {name: osd}
---
apiVersion: v1
kind: Node
metadata:
  name: osd-1
  labels: {kubernetes.io/hostname: osd-1, case: osd, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: osd-2
  labels: {kubernetes.io/hostname: osd-2, case: osd, berth.dev/simulated: 'true'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: osd-0, namespace: osd}
spec:
  replicas: 1
  selector:
    matchLabels: {app: osd-0}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: osd-0}
    spec:
      nodeSelector: {kubernetes.io/hostname: osd-1}
      containers:
      - name: app
        image: example.org/app:1
        resources:
          requests: {cpu: 100m}
      volumes:
      - name: dev
        hostPath: {path: /dev}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: osd-0, namespace: osd}
spec:
  selector:
    matchLabels: {app: osd-0}
  maxUnavailable: 1
