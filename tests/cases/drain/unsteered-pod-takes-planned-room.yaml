# All pods start on rival-1, as the other nodes are cordoned. The only plan puts db on rival-small, and a pod of web on
# each large node. Left to itself, kube-scheduler puts db on a large node, which the second pod of web then lacks.
apiVersion: v1
kind: Namespace
metadata: {name: rival}
---
apiVersion: v1
kind: Node
metadata:
  name: rival-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: rival-1, pool: rival}
  annotations: {berth.dev/simulated-ready-after: '3'}
spec: {unschedulable: false}
status:
  capacity: {cpu: '8', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: rival-large-1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: rival-large-1, pool: rival}
  annotations: {berth.dev/simulated-ready-after: '3'}
spec: {unschedulable: true}
status:
  capacity: {cpu: '2', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: rival-large-2
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: rival-large-2, pool: rival}
  annotations: {berth.dev/simulated-ready-after: '3'}
spec: {unschedulable: true}
status:
  capacity: {cpu: '2', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: rival-small
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: rival-small, pool: rival}
  annotations: {berth.dev/simulated-ready-after: '3'}
spec: {unschedulable: true}
status:
  capacity: {cpu: '1', memory: 32Gi, pods: '58'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: rival}
spec:
  replicas: 2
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
          requests: {cpu: '2', memory: 512Mi}
      nodeSelector: {pool: rival}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: rival}
spec:
  replicas: 1
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: '1', memory: 512Mi}
      nodeSelector: {pool: rival}
