apiVersion: v1
kind: Namespace
metadata: {name: stuck}
---
apiVersion: v1
kind: Node
metadata:
  name: stuck-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: stuck-1, topology.kubernetes.io/zone: a, pool: stuck}
  annotations: {berth.dev/simulated-ready-after: '4', berth.dev/simulated-delete-after: '2'}
status:
  capacity: {cpu: '8', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: stuck-2
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: stuck-2, topology.kubernetes.io/zone: a, pool: stuck}
  annotations: {berth.dev/simulated-ready-after: '4', berth.dev/simulated-delete-after: '2'}
status:
  capacity: {cpu: '8', memory: 32Gi, pods: '58'}
spec: {unschedulable: true}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: q, namespace: stuck}
spec:
  hard: {requests.cpu: '4'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: stuck}
spec:
  replicas: 4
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
      nodeSelector: {pool: stuck}
