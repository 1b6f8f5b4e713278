# The simulated node to be emptied. Its pods take a second to shut down.
apiVersion: v1
kind: Namespace
metadata:
  name: demo-migration
---
apiVersion: v1
kind: Node
metadata:
  name: old
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: old
    pool: migration
  annotations:
    berth.dev/simulated-delete-after: "1"
