apiVersion: apps.kruise.io/v1beta1
kind: WorkloadSpread
metadata: {name: web}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  scheduleStrategy:
    type: Adaptive
    adaptive: {rescheduleCriticalSeconds: 10, unschedulableDuration: 60, failback: {afterSeconds: 30}}
  subsets:
    - name: spot
      requiredNodeSelectorTerm:
        matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]
    - name: od
      requiredNodeSelectorTerm:
        matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations: {berth.dev/simulated-ready-after: "6"}
    spec:
      schedulingGates: [{name: berth.dev/spread}]
      containers:
        - {name: app, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 1}}}
