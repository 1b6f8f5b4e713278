"""Snapshots of the cluster on which pods are removed and placed, to see what a node would then admit.

snapshot_cache  takes the nodes' snapshots from a `ClusterState`, and keeps each until its node changes
snapshot        the nodes and the rules between pods, so that a search needs no I/O
node_snapshot   one node, on copies of which a search tries departures and arrivals
bounds          how many pods must leave at least, which lets a search skip most sets
obstacles       what keeps a pod waiting that only the scheduler can see
time_slices     runs a search without blocking the event loop
"""
