"""Reservations: room for a pod's replacement, held by a placeholder pod and handed over behind a temporary taint.

    create --> placing --> room held --(the job evicts)--> claiming --> handing over --> arrived

The *claimant* is the pod that is to have the room. A pod that has no node is not evicted: it is its own claimant.

`decisions` says what to do in each stage, in the types of `contract`, and does no I/O. `service` feeds it from `index`
and makes the writes. `placeholder` builds the pod, `replacement_spec` says what it must be like, and `failover`
replaces one whose subset has no room. `strategy` is the mode that a job runs. `sweeper` clears up if migration is off.
"""
