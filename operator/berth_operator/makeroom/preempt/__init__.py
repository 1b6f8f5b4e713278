"""Preemption by zone: evicts pods of lower priority until one kubelet admits a waiting pod, the preemptor.

kube-scheduler picks victims by a node's totals, and none where those fit. So the operator picks them for pods that
need zones: `search` over the nodes, and `victims` on each, both run by `state`. The `controller` finds the preemptors
and taints the chosen node. The `executor` takes each tainted node through the `stages`:

    tainted -----------> last check ----------> leaving -----------> binding ------> Placed
    (the taint reaches   (choose again, on      (the victims'        (the preemptor's
     every scheduler)     fresh data; evict)     grace period)        turn)
                              |                     |                    |
                     Outdated, Unsettled,     RoomLost, TimedOut     NotPlaced
                     Refused

It also ends, at any stage, when the preemptor is bound or gone. However it ends, the taint is removed. The taint and
the preemptor's annotations are all that is stored, so a new leader carries on.
"""
