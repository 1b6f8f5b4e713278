# Two simulated nodes in each of zones a and b. On them a pod takes a second to turn Ready.
apiVersion: v1
kind: Namespace
metadata:
  name: demo-rebalance
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: zone-a-1
      labels:
        berth.dev/simulated: "true"
        kubernetes.io/hostname: zone-a-1
        topology.kubernetes.io/zone: a
        pool: rebalance
      annotations: {berth.dev/simulated-ready-after: "1"}
    status:
      capacity: {cpu: "8", memory: 32Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: zone-a-2
      labels:
        berth.dev/simulated: "true"
        kubernetes.io/hostname: zone-a-2
        topology.kubernetes.io/zone: a
        pool: rebalance
      annotations: {berth.dev/simulated-ready-after: "1"}
    status:
      capacity: {cpu: "8", memory: 32Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: zone-b-1
      labels:
        berth.dev/simulated: "true"
        kubernetes.io/hostname: zone-b-1
        topology.kubernetes.io/zone: b
        pool: rebalance
      annotations: {berth.dev/simulated-ready-after: "1"}
    status:
      capacity: {cpu: "8", memory: 32Gi, pods: "110"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: zone-b-2
      labels:
        berth.dev/simulated: "true"
        kubernetes.io/hostname: zone-b-2
        topology.kubernetes.io/zone: b
        pool: rebalance
      annotations: {berth.dev/simulated-ready-after: "1"}
    status:
      capacity: {cpu: "8", memory: 32Gi, pods: "110"}
