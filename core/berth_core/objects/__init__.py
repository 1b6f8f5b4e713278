"""Compact, read-only records of Kubernetes' built-in objects, and the value types inside them. No I/O.

A record keeps only the fields that Berth uses, so that 150,000 pods fit in memory. Each kind's module has a `decode`
from JSON to its record, which an informer calls.

    records.py                               what all records share: key, UID and version
    pods.py                                  a pod; what it asks of a node is in `berth_core.podspec`
    nodes.py, namespaces.py                  a node, a namespace
    workloads.py, pdb.py                     a pod's controller, a PodDisruptionBudget
    volumes.py  quotas.py                    volume claims, volumes and attach limits; ResourceQuotas
    devices.py                               DRA's slices, classes and claims
    selectors.py, quantity.py, durations.py  selectors and taints, `1.5Gi`, `1h30m`

The custom resources are in `berth_core.apis`.
"""
