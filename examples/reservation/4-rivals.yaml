# Two pods of the same priority that want the same room, one from each scheduler.
apiVersion: v1
kind: Pod
metadata: {name: rival-default, namespace: demo-reservation}
spec:
  nodeSelector: {kubernetes.io/hostname: fresh}
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "8"}
---
apiVersion: v1
kind: Pod
metadata: {name: rival-berth, namespace: demo-reservation}
spec:
  schedulerName: berth
  nodeSelector: {kubernetes.io/hostname: fresh}
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "8"}
