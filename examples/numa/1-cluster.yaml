# A simulated node with two NUMA zones of 8 CPUs. Its kubelet refuses a pod that fits neither.
apiVersion: v1
kind: Namespace
metadata:
  name: demo-numa
---
apiVersion: v1
kind: Node
metadata:
  name: two-sockets
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: two-sockets
    pool: numa
  annotations:
    berth.dev/simulated-topology: "{zones: 2, policy: single-numa-node}"
status:
  capacity: {cpu: "16", memory: 64Gi}
