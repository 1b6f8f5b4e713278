# A StatefulSet on local volumes, beside a Deployment that can move.
apiVersion: v1
kind: Namespace
metadata: {name: disk}
---
apiVersion: v1
kind: Node
metadata:
  name: disk-1
  labels: {kubernetes.io/hostname: disk-1, case: disk, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: disk-2
  labels: {kubernetes.io/hostname: disk-2, case: disk, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: disk-3
  labels: {kubernetes.io/hostname: disk-3, case: disk, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-0}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: ''
  claimRef: {namespace: disk, name: data-db-0}
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: kubernetes.io/hostname
          operator: In
          values: [disk-1]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-0, namespace: disk}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ''
  resources:
    requests: {storage: 1Gi}
  volumeName: disk-0
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-1}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: ''
  claimRef: {namespace: disk, name: data-db-1}
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: kubernetes.io/hostname
          operator: In
          values: [disk-2]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-1, namespace: disk}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ''
  resources:
    requests: {storage: 1Gi}
  volumeName: disk-1
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk-2}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: ''
  claimRef: {namespace: disk, name: data-db-2}
  local: {path: /mnt/disk}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - key: kubernetes.io/hostname
          operator: In
          values: [disk-3]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-db-2, namespace: disk}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ''
  resources:
    requests: {storage: 1Gi}
  volumeName: disk-2
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: disk}
spec:
  replicas: 3
  selector:
    matchLabels: {app: db}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      storageClassName: ''
      resources:
        requests: {storage: 1Gi}
  template:
    metadata:
      labels: {app: db}
    spec:
      nodeSelector: {case: disk}
      containers:
      - name: app
        image: example.org/app:1
        resources:
          requests: {cpu: 100m}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: db, namespace: disk}
spec:
  selector:
    matchLabels: {app: db}
  maxUnavailable: 1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: disk}
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {case: disk}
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
                values: [disk-1]
