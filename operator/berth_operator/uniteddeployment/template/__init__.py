"""From a UnitedDeployment's spec to the workload that each subset should have.

`checked_spec` validates the spec and builds each subset's pod template, with its nodes and its patch.
`limits` refuses a spec that is too costly, and `spec_cache` does all that once for each spec.
`revisions` finds the template's ControllerRevision. `rendering` builds the workload, and compares a live one with it.
"""
