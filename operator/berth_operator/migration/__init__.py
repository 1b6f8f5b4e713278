"""PodMigrationJob: arbitration decides which pods may move now, and the life cycle moves them."""
