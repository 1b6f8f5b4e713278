"""Defragmentation: frees NUMA zones, or a node's totals, for a waiting pod by moving other pods off that node.

`planner` finds the moves, and `search_runner` runs it on the cluster's `state`, within the `eviction_policy`. Either
`berth defrag --apply` or the automatic `method` stores the plan as PodMigrationJobs. The `executor` then takes the plan
through the `stages` below, while the migration controller does the moving.

    incomplete --> preparing -----------> last check --> evicting ----> binding -----> Placed
    (a job is      (lock the node,        (on a fresh    (the pods      (the scheduler
     missing)       secure the moves)      topology)      leave)         tries the pod)
        |              |                      |              |              |
    Incomplete     Conflict, DryRun,      Outdated       MoveFailed     NotPlaced
                   NoRoom, TimedOut

A plan also ends, at any stage, when its pod is bound or gone. Whatever the outcome, it is written to the jobs, and
those that have not evicted are aborted. `backoff` keeps failed plans from repeating.
"""
