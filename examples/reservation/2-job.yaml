# In this mode, a job holds room for the replacement before it evicts.
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: PodMigrationJob
metadata:
  name: move-db
spec:
  mode: ReservationFirst
  podRef: {namespace: demo-reservation, name: db-0}
  ttl: 10m
