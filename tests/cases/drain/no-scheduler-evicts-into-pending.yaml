# A StatefulSet's only pod, whose volume is in a zone with one node.
apiVersion: v1
kind: Namespace
metadata: {name: zonal}
---
apiVersion: v1
kind: Node
metadata:
  name: zonal-a
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: zonal-a, topology.kubernetes.io/zone: a, pool: zonal}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: Node
metadata:
  name: zonal-b
  labels: {berth.dev/simulated: 'true', kubernetes.io/hostname: zonal-b, topology.kubernetes.io/zone: b, pool: zonal}
status:
  capacity: {cpu: '4', memory: 32Gi, pods: '58'}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: zonal-0}
spec:
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: zonal
  csi: {driver: disk.example.com, volumeHandle: zonal-0}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: topology.kubernetes.io/zone
          operator: In
          values: [a]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: d, namespace: zonal}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: zonal
  volumeName: zonal-0
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: zonal}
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
      volumes:
      - name: d
        persistentVolumeClaim: {claimName: d}
      nodeSelector: {pool: zonal}
  serviceName: db
