# For Berth alone. The agent mounts host paths, which only the level `privileged` allows.
apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels:
    app.kubernetes.io/part-of: berth
    pod-security.kubernetes.io/enforce: privileged
