apiVersion: v1
kind: Namespace
metadata: {name: fb}
---
apiVersion: v1
kind: Node
metadata:
  name: fb-old
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: fb-old, pool: fb-spot}
status: {capacity: {cpu: "1", memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata:
  name: fb-slow
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: fb-slow, pool: fb-spot}
  annotations: {berth.dev/simulated-ready-after: "240"}
spec: {unschedulable: true}
status: {capacity: {cpu: "1", memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata:
  name: fb-new
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: fb-new, pool: fb-spot}
  annotations: {berth.dev/simulated-ready-after: "3"}
spec: {unschedulable: true}
status: {capacity: {cpu: "1", memory: 64Gi}}
---
apiVersion: v1
kind: Node
metadata:
  name: fb-od
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: fb-od, pool: fb-od}
---
apiVersion: apps.kruise.io/v1alpha1
kind: UnitedDeployment
metadata: {name: web, namespace: fb}
spec:
  replicas: 4
  selector: {matchLabels: {app: web}}
  template:
    deploymentTemplate:
      spec:
        template:
          metadata: {labels: {app: web}}
          spec:
            containers: [{name: app, image: "app:1", resources: {requests: {cpu: "1"}}}]
  topology:
    scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 3, failback: {afterSeconds: 5}}}
    subsets:
      - {name: spot, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [fb-spot]}]}}
      - {name: on-demand, nodeSelectorTerm: {matchExpressions: [{key: pool, operator: In, values: [fb-od]}]}}
