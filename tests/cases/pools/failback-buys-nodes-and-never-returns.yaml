apiVersion: apps.kruise.io/v1beta1
kind: UnitedDeployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    deploymentTemplate:
      metadata:
        labels: {app: web}
      spec:
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - {name: app, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 1}}}
  topology:
    scheduleStrategy:
      type: Adaptive
      adaptive: {rescheduleCriticalSeconds: 10, unschedulableDuration: 60, failback: {afterSeconds: 30}}
    subsets:
      - name: spot
        nodeSelectorTerm:
          matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]
      - name: od
        nodeSelectorTerm:
          matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
