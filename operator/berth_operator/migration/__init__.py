"""The PodMigrationJob controller. Each job moves one pod off its node. Start at `controller.reconcile`.

    Pending --admitted--> Running: PREPARE --> EVICT --> COMPLETE --> Succeeded
       |                     |
       +---------------------+--> Failed (refused, pod or room lost, TTL), or Aborted (by a user)

- `handlers` receives the jobs from kopf, and builds the controllers.
- `arbitration/` decides which Pending jobs may run now, by the rules in `berth_operator.moves`.
- `lifecycle` takes a Running job through its three stages, and `status_writer` stores its progress.
- `modes/` has one strategy for each `spec.mode`: what to do before the eviction, and after it.
- `eviction/` paces and sends the eviction, alike in every mode.
- `node_marks` keeps node autoscalers away from the nodes of a move.
- `on_drain/` creates jobs for the pods of a node that another tool drains.

The jobs in the API are the whole state, so a new leader goes on where the last one stopped.
"""
