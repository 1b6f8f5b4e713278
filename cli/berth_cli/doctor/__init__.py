"""`berth doctor`: `observe` reads a `Snapshot` of the cluster, and `checks` judges it."""
