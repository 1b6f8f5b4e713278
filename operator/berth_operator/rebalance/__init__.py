"""Rebalancing and consolidation: two planners that create PodMigrationJobs, each steered to its node.

state           observes: reads the workloads, builds a `Draft` on the one simulation, and words the jobs
  eligibility     which pods may move, and why the others stay
  awaited         the pods that will soon need a node, as after a drain or in a failback
draft           a plan in the making: moves that are tried on the simulation, and can be taken back
measures        what a measure of imbalance is, and the measures of one pod's place
  spreads         the measure of topology spread
  crowding        the measures of duplicates and of utilization
order           the one order of the measures, for a policy
mending         plans the moves that lower each measure, and raise none before it. So the moves end.
consolidation   plans which nodes can be wholly emptied. It comes after every measure.

automatic       acts: runs both planners in the operator
cordons         acts: uncordons a node that could not be emptied, or whose room is needed again
"""
