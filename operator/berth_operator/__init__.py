"""The operator: UnitedDeployment and PodMigrationJob."""
