# What values-drain.yaml installs, and UnitedDeployment and WorkloadSpread.
scheduler:
  enabled: false
agent:
  enabled: false
settings:
  unitedDeployment:
    enabled: true  # and WorkloadSpread with it
