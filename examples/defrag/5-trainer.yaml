# The first node has 8 CPUs free, but 4 in each zone. Now run: berth defrag demo-defrag/trainer
apiVersion: v1
kind: Pod
metadata:
  name: trainer
  namespace: demo-defrag
spec:
  schedulerName: berth
  nodeSelector: {pool: defrag}
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        limits: {cpu: "8", memory: 8Gi}
