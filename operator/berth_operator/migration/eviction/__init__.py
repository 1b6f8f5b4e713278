"""The eviction of a job's pod: the one write that cannot be undone.

    wait for a permit --> last checks --> record `Evicting` on the job --> send the request --> accepted
            ^                                                                    |
            +------------------- refused: give the permit back ------------------+

`evictor` takes these steps, with the request that `moves.policies` builds. `permits` says when it may, from the token
buckets in `moves.limiters`. `budgets` wakes a job that a PodDisruptionBudget refused. `recovery` finds out whether a
recorded eviction happened.
"""
