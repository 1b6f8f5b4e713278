# Two Deployments that fill their quota. They start on quota-1, as quota-2 is cordoned.
apiVersion: v1
kind: Namespace
metadata: {name: quota}
---
apiVersion: v1
kind: Node
metadata:
  name: quota-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: quota-1, topology.kubernetes.io/zone: a, pool: quota}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: quota-2
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: quota-2, topology.kubernetes.io/zone: a, pool: quota}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
spec: {unschedulable: true}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: q, namespace: quota}
spec:
  hard: {requests.cpu: '3'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: pair, namespace: quota}
spec:
  replicas: 2
  selector:
    matchLabels: {app: pair}
  template:
    metadata:
      labels: {app: pair}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: '1', memory: 512Mi}
      nodeSelector: {pool: quota}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: solo, namespace: quota}
spec:
  replicas: 1
  selector:
    matchLabels: {app: solo}
  template:
    metadata:
      labels: {app: solo}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: '1', memory: 512Mi}
      nodeSelector: {pool: quota}
