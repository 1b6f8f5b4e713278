# Whole CPUs and a Guaranteed pod mean pinning. These two leave 3 CPUs in each zone.
apiVersion: v1
kind: Pod
metadata:
  name: encoder
  namespace: demo-numa
spec:
  schedulerName: berth
  nodeSelector: {pool: numa}
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        limits: {cpu: "5", memory: 4Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: indexer
  namespace: demo-numa
spec:
  schedulerName: berth
  nodeSelector: {pool: numa}
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        limits: {cpu: "5", memory: 4Gi}
