# Six pods of 1 CPU on two nodes of 4: one node cannot take them all.
apiVersion: v1
kind: Namespace
metadata: {name: room}
---
apiVersion: v1
kind: Node
metadata:
  name: room-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: room-1, topology.kubernetes.io/zone: a, pool: room}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: room-2
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: room-2, topology.kubernetes.io/zone: a, pool: room}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: room}
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: '1', memory: 512Mi}
      nodeSelector: {pool: room}
