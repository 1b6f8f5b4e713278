# Fills the subsets in order, and skips one whose pods cannot be scheduled.
apiVersion: apps.kruise.io/v1alpha1
kind: UnitedDeployment
metadata:
  name: web
  namespace: demo-adaptive
spec:
  replicas: 5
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
            containers:
              - name: web
                image: registry.k8s.io/pause:3.10
                resources:
                  requests: {cpu: 100m, memory: 64Mi}
  topology:
    scheduleStrategy:
      type: Adaptive
      adaptive:
        rescheduleCriticalSeconds: 10 # how long a pod may stay unschedulable
        unschedulableLastSeconds: 20 # how long its subset is then skipped
    subsets:
      - name: a
        maxReplicas: 2
        nodeSelectorTerm:
          matchExpressions:
            - {key: pool, operator: In, values: [a]}
      - name: b
        maxReplicas: 2
        nodeSelectorTerm:
          matchExpressions:
            - {key: pool, operator: In, values: [b]}
      - name: c
        nodeSelectorTerm:
          matchExpressions:
            - {key: pool, operator: In, values: [c]}
