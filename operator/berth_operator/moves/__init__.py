"""The rules for moving a pod. Migration enforces them, and whoever plans moves asks them first. Nothing here does I/O.

filters       which pods may not move at all; `protections` has those for batch Jobs and other tools' marks
limits        how many may move at once
limiters      how fast they may be evicted
mode_choice   which mode suits a pod
ordering      which waiting job goes first
rounds        all of these applied to a queue of jobs
sharing       which surge gives its slot to another namespace
policies      the request that makes a pod leave
"""
