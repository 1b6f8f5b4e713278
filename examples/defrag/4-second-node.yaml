# Its zones have 6 CPUs each: enough for a cache pod, too few for the trainer.
apiVersion: v1
kind: Node
metadata:
  name: snug
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: snug
    pool: defrag
  annotations:
    berth.dev/simulated-topology: "{zones: 2, policy: single-numa-node}"
status:
  capacity: {cpu: "12", memory: 64Gi}
