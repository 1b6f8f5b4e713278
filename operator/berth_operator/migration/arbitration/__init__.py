"""Arbitration decides which waiting jobs may start, so that not too many pods move at once.

    waiting job --> filters --pass--> limits --pass--> ADMITTED
                       |                 |
                     FAILED           WAITING, until a change starts another round

The rules of one round are in `berth_operator.moves`. `controller` decides when to run a round, `arbiter` runs it on the
live cluster, and `admission` writes its verdicts to the jobs. `dry_run` runs the same rounds for the commands'
`--dry-run`, and `budget_forecast` tells it which evictions a PodDisruptionBudget would refuse.
"""
