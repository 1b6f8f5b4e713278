# Zone c returns.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: zone-c-1
      labels:
        berth.dev/simulated: "true"
        kubernetes.io/hostname: zone-c-1
        topology.kubernetes.io/zone: c
        pool: rebalance
      annotations: {berth.dev/simulated-ready-after: "1"}
    status:
      capacity: {cpu: "8", memory: 32Gi, pods: "110"}
