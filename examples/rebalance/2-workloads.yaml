# web would like an even spread over the zones. Its budget allows no eviction, so the descheduler could not mend it.
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: demo-rebalance}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {pool: rebalance}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: web}}
      containers:
        - {name: app, image: "registry.k8s.io/pause:3.10", resources: {requests: {cpu: "1", memory: 2Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: demo-rebalance}
spec:
  maxUnavailable: 0
  selector: {matchLabels: {app: web}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: demo-rebalance}
spec:
  replicas: 1
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      nodeSelector: {pool: rebalance}
      containers:
        - {name: app, image: "registry.k8s.io/pause:3.10", resources: {requests: {cpu: "2", memory: 4Gi}}}
