# Drains and rebalancing alone: one Deployment, which needs no privileged namespace.
scheduler:
  enabled: false
agent:
  enabled: false
settings:
  migration:
    reservation:
      enabled: false  # only Berth's scheduler can hold room
  preemption:
    enabled: false  # it serves only the pods of Berth's scheduler
  unitedDeployment:
    enabled: false  # and WorkloadSpread with it
