# What values-drain.yaml installs, and UnitedDeployment and WorkloadSpread.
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
    enabled: true  # and WorkloadSpread with it
