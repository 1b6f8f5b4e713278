# A Deployment whose pods all name one ResourceClaim.
apiVersion: v1
kind: Namespace
metadata: {name: claim}
---
apiVersion: v1
kind: Node
metadata:
  name: claim-1
  labels: {kubernetes.io/hostname: claim-1, case: claim, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: claim-2
  labels: {kubernetes.io/hostname: claim-2, case: claim, berth.dev/simulated: 'true'}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.org}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: claim-1}
spec:
  driver: gpu.example.org
  nodeName: claim-1
  pool: {name: claim-1, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: claim-2}
spec:
  driver: gpu.example.org
  nodeName: claim-2
  pool: {name: claim-2, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu, namespace: claim}
spec:
  devices:
    requests:
    - name: gpu
      exactly: {deviceClassName: gpu.example.org}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: model, namespace: claim}
spec:
  replicas: 1
  selector:
    matchLabels: {app: model}
  template:
    metadata:
      labels: {app: model}
    spec:
      nodeSelector: {case: claim}
      containers:
      - name: app
        image: example.org/app:1
        resources:
          claims:
          - {name: gpu}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              - key: kubernetes.io/hostname
                operator: In
                values: [claim-1]
      resourceClaims:
      - {name: gpu, resourceClaimName: gpu}
