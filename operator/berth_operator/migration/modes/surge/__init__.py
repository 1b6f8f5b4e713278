"""Surges: a pod is detached from its ReplicaSet, which then starts the replacement while the pod still serves.

    close the source --> detach --> claim the replacement --> it is available --> the job evicts
                            +-------------------+---------------------+--> give the pod back

`decisions` says what to do next and `obstacles` why a replacement does not come up; neither does I/O. `service` feeds
them from the caches, makes the writes, and gives back every detached pod that no job is moving.
"""
