# Where the pods can go. Then: berth drain -l pool=drain,patched=no --delete-emptydir-data --exec true
apiVersion: v1
kind: Node
metadata:
  name: patched
  labels: {berth.dev/simulated: "true", kubernetes.io/hostname: patched, pool: drain, patched: "yes"}
  annotations: {berth.dev/simulated-ready-after: "1", berth.dev/simulated-delete-after: "1"}
