"""What `berth rebalance` and `berth consolidate` read, print and carry out."""
