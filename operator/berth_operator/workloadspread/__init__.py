"""The WorkloadSpread controller: it spreads the pods of a workload that Berth does not own, by a scheduling gate.

                  a spread claims it: one patch narrows it to a subset and lifts the gate
    created gated ------------------------------------------------------------------------> released
          |                                                                                    ^
          +------------- `unclaimed`: no spread claims it, or its spread is broken ------------+

`controller.reconcile` releases one spread's gated pods. Less often, and from a queue of its own, the rest is reviewed:

    informers --> gate                  --> review, returns --> reporter, mover
    (snapshot)    (reads and patches)       (pure)              (status, events, jobs)

`stuck_pods` deletes the pods that a review wants replaced, and `migration_failover` tells a migration where else to
seek room. The rules of allocation, failover and failback are in `berth_operator.subsets`. The other decisions are:

    checked_spec, target   the spread and its workload, validated
    ranking                the order in which the subsets grow
    spread_pods            which pods are in which subset, by revision
    choice, pod_patch      a gated pod's subset, and the patch that puts it there; `volumes` may overrule the choice
    review                 which pods a failover replaces
    returns                which running pods a failback replaces
    preview                where the pods that a workload lacks would go, for `berth explain`
    departures             which pods get a replacement beside them, as their node is going or lost
    status                 the conditions

The API types are in `berth_core.apis.workloadspread`.
"""
