"""The one simulation: a snapshot of the cluster on which pods are removed and placed, to see where they can go.

builder         builds a `Simulation` from a `ClusterState`, with held room and the pods that are about to get a node
cluster         the `Simulation`: remove, choose, place, and take it all back
  node_snapshot   one node, with its NUMA zones. It is immutable, so a search can try departures and arrivals on copies.
  node_index      the nodes that a pod's terms select
  pod_index       the pods that a rule between pods counts
  scores          which node the scheduler would like best
  quotas  volumes  devices  device_selectors    what else a pod needs
shortage        why a pod has no node, and what is missing
plans           a node for each move, given all the others
  attempts        one pass over the moves
planner         keeps that plan for the operator's jobs, and makes it for a dry run

snapshot_cache  keeps each node's snapshot until the node changes
snapshot        the nodes and the rules between pods, for the searches that free one node
bounds          how many pods must leave at least, which lets such a search skip most sets
obstacles       what keeps a pod waiting that only the scheduler can see
time_slices     runs a search without blocking the event loop
"""
