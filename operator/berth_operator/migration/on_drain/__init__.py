"""Surges the pods of a node that another tool has *marked* for a drain, by a cordon or a taint.

A replacement that is Ready opens the pod's disruption budget, so the other tool's own eviction gets through. This
package only creates and deletes PodMigrationJobs, all in mode SurgeFirst: a mark alone never costs a replica.
`decisions` says which jobs a node should have, and `controller` watches and writes.

Node autoscalers evict at once where a budget lets them, so an admission policy holds their evictions meanwhile.
`hold_rules` says for how long, and `hold_labels` tells the policy.
"""
