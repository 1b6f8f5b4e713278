"""A node's topology data, brought up to date with the pods that it does not show yet. No I/O."""
