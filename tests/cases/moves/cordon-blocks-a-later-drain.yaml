apiVersion: v1
kind: Namespace
metadata: {name: slot, labels: {berth.dev/move-on-drain: enabled}}
---
apiVersion: v1
kind: Node
metadata:
  name: slot-a
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: slot-a, pool: slot}
---
apiVersion: v1
kind: Node
metadata:
  name: slot-b
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: slot-b, pool: slot}
---
apiVersion: v1
kind: Node
metadata:
  name: slot-c
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: slot-c, pool: slot}
spec: {unschedulable: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: slot}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {pool: slot}
      volumes: [{name: scratch, emptyDir: {}}]
      affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}
      containers: [{name: app, image: "app:1", resources: {requests: {cpu: "250m"}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: slot}
spec: {selector: {matchLabels: {app: web}}, maxUnavailable: 1}
