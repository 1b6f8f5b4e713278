"""Preemption by zone: evicts pods of lower priority until one kubelet admits a waiting pod, the preemptor.

kube-scheduler picks victims by a node's totals, and none where those fit. So the operator picks them for pods that
need zones: `search` over the nodes, and `victims` on each, both run by `state`. The `method` has the chosen node
locked, and the `executor` takes it through the `stages`:

    locked ------------> last check ----------> leaving -----------> binding ------> Placed
    (the taint reaches   (choose again, on      (the victims'        (the scheduler
     every scheduler)     fresh data; evict)     grace period)        tries the pod)
                              |                     |                    |
                     Outdated, Unsettled,     RoomLost, TimedOut     NotPlaced
                     Refused

After a few seconds the node opens again, and only the preemptor's room is kept: see `makeroom.node_opener`.

It also ends, at any stage, when the preemptor is bound or gone. The taint and the preemptor's annotations are all that
is stored, so a new leader carries on.
"""
