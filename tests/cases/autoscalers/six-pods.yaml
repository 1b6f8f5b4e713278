# Six pods on one node, of which an autoscaler once evicted those that were still surging: in its own drift, and
# in a `berth drain`, as soon as guard's move had ended and its budget no longer kept the node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: guard}
spec:
  replicas: 1
  selector:
    matchLabels: {app: guard}
  template:
    metadata:
      labels: {app: guard}
    spec:
      containers:
        - {name: app, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 900m}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: guard}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: guard}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: solo0}
spec:
  replicas: 1
  selector:
    matchLabels: {app: solo0}
  template:
    metadata:
      labels: {app: solo0}
    spec:
      containers:
        - {name: app, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 900m}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: solo1}
spec:
  replicas: 1
  selector:
    matchLabels: {app: solo1}
  template:
    metadata:
      labels: {app: solo1}
    spec:
      containers:
        - {name: app, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 900m}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: app, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 900m}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
