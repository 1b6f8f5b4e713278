apiVersion: v1
kind: Namespace
metadata: {name: dra}
---
apiVersion: v1
kind: Node
metadata:
  name: dra-1
  labels: {kubernetes.io/hostname: dra-1, case: dra, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: dra-2
  labels: {kubernetes.io/hostname: dra-2, case: dra, berth.dev/simulated: 'true'}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.org}
spec: {}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: dra-1}
spec:
  driver: gpu.example.org
  nodeName: dra-1
  pool: {name: dra-1, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: dra-2}
spec:
  driver: gpu.example.org
  nodeName: dra-2
  pool: {name: dra-2, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu, namespace: dra}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly: {deviceClassName: gpu.example.org}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: model, namespace: dra}
spec:
  replicas: 1
  selector:
    matchLabels: {app: model}
  template:
    metadata:
      labels: {app: model}
    spec:
      nodeSelector: {case: dra}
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
                values: [dra-1]
      resourceClaims:
      - {name: gpu, resourceClaimTemplateName: gpu}
