"""The rules that UnitedDeployment and WorkloadSpread share. It imports no feature."""
