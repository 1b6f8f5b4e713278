"""Defragmentation: frees NUMA zones, or a node's totals, for a waiting pod by moving other pods off that node.

`planner` finds the moves, and `search_runner` runs it on the cluster's `state`, within the `eviction_policy`. Either
`berth defrag --apply` or the `automatic` mode stores the plan as PodMigrationJobs. The `executor` then takes the plan
through the `stages` below, while the migration controller does the moving. `controller` starts all this.

    incomplete --> preparing -----------> last check --> evicting ----> binding -----> Placed
    (a job is      (taint the node,       (on a fresh    (the pods      (the waiting
     missing)       secure the moves)      topology)      leave)         pod's turn)
        |              |                      |              |              |
    Incomplete     Conflict, DryRun,      Outdated       MoveFailed     NotPlaced
                   NoRoom, TimedOut

A plan also ends, at any stage, when its pod is bound or gone. Whatever the outcome, it is written to the jobs, those
that have not evicted are aborted, and the temporary taint is removed. `backoff` keeps failed plans from repeating.
"""
