# Room for exactly one replica.
apiVersion: v1
kind: Node
metadata:
  name: fresh
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: fresh
    pool: reservation
  annotations:
    berth.dev/simulated-delete-after: "0.5"
status:
  capacity: {cpu: "8", memory: 64Gi, pods: "110"}
  allocatable: {cpu: "8", memory: 64Gi, pods: "110"}
