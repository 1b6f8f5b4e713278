apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.example.org}
spec:
  group: example.org
  scope: Namespaced
  names: {kind: Rollout, plural: rollouts}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    subresources:
      scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}
---
apiVersion: v1
kind: Namespace
metadata: {name: rollout}
---
apiVersion: v1
kind: Node
metadata:
  name: rollout-1
  labels: {kubernetes.io/hostname: rollout-1, case: rollout, berth.dev/simulated: 'true'}
---
apiVersion: v1
kind: Node
metadata:
  name: rollout-2
  labels: {kubernetes.io/hostname: rollout-2, case: rollout, berth.dev/simulated: 'true'}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web, namespace: rollout}
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {case: rollout}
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
                values: [rollout-1]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: rollout}
spec:
  selector:
    matchLabels: {app: web}
  minAvailable: 1
