# One replica for each zone. That of zone a starts on zones-a1, as zones-a2 is cordoned.
apiVersion: v1
kind: Namespace
metadata: {name: zones}
---
apiVersion: v1
kind: Node
metadata:
  name: zones-a1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: zones-a1, topology.kubernetes.io/zone: a, pool: zones}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: zones-a2
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: zones-a2, topology.kubernetes.io/zone: a, pool: zones}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
spec: {unschedulable: true}
---
apiVersion: v1
kind: Node
metadata:
  name: zones-b1
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: zones-b1, topology.kubernetes.io/zone: b, pool: zones}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: edge, namespace: zones}
spec:
  replicas: 2
  selector:
    matchLabels: {app: edge}
  template:
    metadata:
      labels: {app: edge}
    spec:
      containers:
      - name: app
        image: registry.k8s.io/pause:3.10
        resources:
          requests: {cpu: '1', memory: 512Mi}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: topology.kubernetes.io/zone
            labelSelector:
              matchLabels: {app: edge}
      nodeSelector: {pool: zones}
