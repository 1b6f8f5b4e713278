apiVersion: v1
kind: Namespace
metadata:
  name: berth-smoke
---
apiVersion: apps.kruise.io/v1alpha1
kind: UnitedDeployment
metadata:
  name: web
  namespace: berth-smoke
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    deploymentTemplate:
      metadata:
        labels: {app: web}
      spec:
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            schedulerName: berth
            containers:
              - name: web
                image: registry.k8s.io/pause:3.10
  topology:
    scheduleStrategy:
      type: Adaptive
      adaptive: {rescheduleCriticalSeconds: 5, unschedulableLastSeconds: 600}
    subsets:
      - name: nowhere
        maxReplicas: 2
        nodeSelectorTerm:
          matchExpressions:
            - {key: pool, operator: In, values: [nowhere]}
      - name: workers
        nodeSelectorTerm:
          matchExpressions:
            - {key: pool, operator: In, values: [workers]}
