# Two more simulated nodes.
apiVersion: v1
kind: Node
metadata:
  name: new-1
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: new-1
    pool: migration
---
apiVersion: v1
kind: Node
metadata:
  name: new-2
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: new-2
    pool: migration
