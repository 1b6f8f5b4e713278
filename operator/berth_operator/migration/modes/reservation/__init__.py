"""Reservations: room for a pod's replacement, held by a placeholder pod and handed over behind a temporary taint.

    create --> Placing --> RoomHeld --(the job evicts)--> Claiming --> HandingOver --> Arrived
    from any of these --> Broken

A pod that has no node is not evicted: it skips RoomHeld and claims the room itself, or is Scheduled without it.

`stages` reads the stage off the API's objects, and `decisions` says what to do in each; neither does I/O. `service`
feeds them from `index` and carries out their decisions with `actions`. `placeholder` builds the pod, `upcoming`
says what it must be like, `failover` replaces one whose subset has no room, and `contract` is what the service
exchanges with a job and with a spread.
"""
