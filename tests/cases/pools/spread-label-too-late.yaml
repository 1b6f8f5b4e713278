apiVersion: v1
kind: Namespace
metadata: {name: inject}
---
apiVersion: v1
kind: Node
metadata:
  name: inject-1
  labels: {kubernetes.io/hostname: inject-1, case: inject, berth.dev/simulated: 'true'}
---
apiVersion: apps.kruise.io/v1beta1
kind: WorkloadSpread
metadata: {name: web, namespace: inject}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  subsets:
  - name: local
    maxReplicas: 2
    patch:
      metadata:
        labels: {example.org/inject: 'false'}
  - name: serverless
    patch:
      metadata:
        labels: {example.org/inject: 'true'}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: inject}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {case: inject}
      containers:
      - name: app
        image: example.org/app:1
        resources:
          requests: {cpu: 100m}
      schedulingGates:
      - {name: berth.dev/spread}
