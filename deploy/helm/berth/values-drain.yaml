# Drains and rebalancing alone: one Deployment, which needs no privileged namespace.
scheduler:
  enabled: false
agent:
  enabled: false
settings:
  unitedDeployment:
    enabled: false  # and WorkloadSpread with it
