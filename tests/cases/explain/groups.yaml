apiVersion: v1
kind: Namespace
metadata: {name: groups}
---
apiVersion: v1
kind: Node
metadata:
  name: groups-1
  labels: {kubernetes.io/hostname: groups-1, case: groups, berth.dev/simulated: 'true'}
status:
  capacity: {cpu: '64', memory: 256Gi, example.com/gpu: '8'}
---
apiVersion: v1
kind: Node
metadata:
  name: groups-2
  labels: {kubernetes.io/hostname: groups-2, case: groups, berth.dev/simulated: 'true'}
status:
  capacity: {cpu: '64', memory: 256Gi, example.com/gpu: '8'}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: serve, namespace: groups}
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 4
    workerTemplate:
      spec:
        nodeSelector: {case: groups}
        containers:
        - name: app
          image: example.org/app:1
          resources:
            limits: {example.com/gpu: '8'}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray, namespace: groups}
spec:
  headGroupSpec:
    template:
      spec:
        nodeSelector: {case: groups}
        containers:
        - name: app
          image: example.org/app:1
          resources:
            requests: {cpu: 100m}
  workerGroupSpecs:
  - groupName: workers
    replicas: 1
    numOfHosts: 4
    template:
      spec:
        nodeSelector: {case: groups}
        containers:
        - name: app
          image: example.org/app:1
          resources:
            limits: {example.com/gpu: '8'}
