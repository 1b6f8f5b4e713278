# Drains and rebalancing alone: one Deployment, which needs no privileged namespace.
scheduler:
  enabled: false
agent:
  enabled: false
settings:
  preemption:
    enabled: false  # it serves only the pods of Berth's scheduler
  unitedDeployment:
    enabled: false  # and WorkloadSpread with it
