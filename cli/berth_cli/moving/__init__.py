"""What `berth migrate` and `berth drain` share. The operator judges; these only ask, watch and tell."""
