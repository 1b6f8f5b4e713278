# A simulated node with two NUMA zones of 10 CPUs.
apiVersion: v1
kind: Namespace
metadata:
  name: demo-defrag
  labels:
    berth.dev/defrag: enabled # read only by an operator with defrag.automatic
---
apiVersion: v1
kind: Node
metadata:
  name: roomy
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: roomy
    pool: defrag
  annotations:
    berth.dev/simulated-topology: "{zones: 2, policy: single-numa-node}"
status:
  capacity: {cpu: "20", memory: 64Gi}
