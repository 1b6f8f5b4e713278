"""UnitedDeployment: one workload per group of nodes, and a replica total divided among them."""
