# Runs on spot, fails over to on-demand, and returns. The waits are short, for the quick start.
apiVersion: apps.kruise.io/v1alpha1
kind: UnitedDeployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    deploymentTemplate:
      spec:
        template:
          metadata:
            labels: {app: api}
          spec:
            containers:
              - name: api
                image: registry.k8s.io/pause:3.10
  topology:
    scheduleStrategy:
      type: Adaptive
      adaptive:
        rescheduleCriticalSeconds: 5 # how long a pod may wait for a node
        failback: {afterSeconds: 10} # how long spot must be back
    subsets:
      - name: spot
        nodeSelectorTerm:
          matchExpressions: [{key: capacity, operator: In, values: [spot]}]
      - name: on-demand
        nodeSelectorTerm:
          matchExpressions: [{key: capacity, operator: In, values: [on-demand]}]
