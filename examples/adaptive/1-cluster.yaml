# Simulated nodes for the pools a and c. Pool b has none.
apiVersion: v1
kind: Namespace
metadata:
  name: demo-adaptive
---
apiVersion: v1
kind: Node
metadata:
  name: pool-a
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: pool-a
    pool: a
---
apiVersion: v1
kind: Node
metadata:
  name: pool-c
  labels:
    berth.dev/simulated: "true"
    kubernetes.io/hostname: pool-c
    pool: c
