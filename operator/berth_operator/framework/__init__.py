"""What every feature of the operator is built on. It imports no feature.

controller        `Controller`: a work queue and its `reconcile`. Start here to add one.
manager           `Manager`: the cluster's state, the means to write, and the controllers that it starts
waits             wakes a key when an object that it waits for changes
locks             `NodeLock`: the life cycle of a temporary taint. The taints are in `berth_core.apis.taints`.
removal           `remove_pod`: the one way to delete a user's pod, beside a migration's eviction
retirements       tells the nodes that Karpenter retires from those that are taken away
process           the life of one replica: probes, informers, the Lease, and then the controllers
custom_resources  the store of a custom resource, which kopf's watch keeps current
kopf_session      carries kopf's requests through Berth's API client
"""
