"""What preemption and defragmentation share, since both ask which pods must leave a node for it to admit another.

state           finds the snapshots in a `ClusterState`, and keeps them until their node changes
snapshot        the nodes and the rules between pods, so that a search needs no I/O
node_snapshot   one node, on copies of which a search tries departures and arrivals
bounds          how many pods must leave at least, which lets a search skip most sets
unseen          obstacles that only the scheduler sees
turns           runs a search without holding up the event loop
"""
