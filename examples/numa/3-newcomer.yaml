# 4 CPUs fit the 6 that the node has free, but neither zone's 3.
apiVersion: v1
kind: Pod
metadata:
  name: database
  namespace: demo-numa
spec:
  schedulerName: berth
  nodeSelector: {pool: numa}
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        limits: {cpu: "4", memory: 4Gi}
