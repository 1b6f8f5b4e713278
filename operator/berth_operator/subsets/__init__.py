"""The rules that UnitedDeployment and WorkloadSpread share. It imports no feature.

The rules say "skip this subset" and "return so many pods to that one now". A UnitedDeployment acts on that by scaling
its workloads, and a WorkloadSpread by replacing pods. To change a rule, open the file of its question:

    allocation    how many replicas does each subset get?
    deadlines     when has a pod waited too long for a node, or to be created?
    autoscalers   for which pods is a node coming?
    dead_nodes    which pods on dead nodes are deleted, and what happens in an outage?
    notices       which pods must leave a node that is going or being drained?
    shedding      which pods does a subset give up first when it shrinks?
    failover      when is a subset skipped, and when does it recover?
    failback      when do pods return to a subset, how many, and when is an attempt withdrawn?

The rules read a `snapshot` and pod `counts`, and `assessment` applies those of failover in order. Around them:

    controller    the base of both controllers, which gathers a snapshot's facts and keeps each subset's memory
    reporter      the status, events and metrics
    specs         checks of a spec, and the error that the user hears of
    placement     confines a pod to a subset's nodes
    contract      what a migration asks of a WorkloadSpread
"""
