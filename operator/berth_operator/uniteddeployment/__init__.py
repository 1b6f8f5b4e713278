"""The UnitedDeployment controller: one workload for each subset (a group of nodes), and a total divided among them.

`controller.reconcile` makes one pass over one object:

    informers --> planner --> plan.decide --> writer --> reporter
    (snapshot)    (API reads) (pure)          (children) (status, events)

The rules of allocation, failover and failback are in `berth_operator.subsets`. `plan.decide` also asks:

    template/      what each subset's workload should look like, and which revision that is
    rollout/       which subsets keep an older template, and how fast replicas may shift
    kept_pods      which stuck pods stay under `reserveUnschedulablePods`
    subset_state   all of that for one subset, from its `pod_counts`
    departures     how long departing pods stay, and which pods a scale-down removes
    returns        how many extra pods carry out a failback

`adoption` recognises workloads that others left running, and `label_index` finds them. `status` sums a plan up, with
`health` for its verdict. `spec_warnings/` finds what deserves only a warning. `pacing` keeps large objects from
delaying others. The API types are in `berth_core.apis.uniteddeployment`.
"""
