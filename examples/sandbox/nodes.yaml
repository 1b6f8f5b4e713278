# The nodes that `berth sandbox` starts with: 16 CPUs and 64Gi each, in two NUMA zones.
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: node-a
    topology.kubernetes.io/zone: zone-a
  annotations:
    berth.dev/simulated-topology: "{zones: 2, policy: single-numa-node}"
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: node-b
    topology.kubernetes.io/zone: zone-b
  annotations:
    berth.dev/simulated-topology: "{zones: 2, policy: single-numa-node}"
---
apiVersion: v1
kind: Node
metadata:
  name: node-c
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: node-c
    topology.kubernetes.io/zone: zone-c
  annotations:
    berth.dev/simulated-topology: "{zones: 2, policy: single-numa-node}"
