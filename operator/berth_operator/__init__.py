"""The operator: the controllers of Berth's custom resources, in one process.

    main.py            runs kopf
    handlers.py        kopf's start-up and clean-up, and the way from each event to a `reconcile`
    uniteddeployment/  spreads a workload's replicas over pools of nodes
    workloadspread/    spreads the pods of a workload that Berth does not own
    migration/         moves one pod, for a PodMigrationJob
    makeroom/          frees a node for a waiting pod, by preemption or by moves
    rebalance/         plans the moves that restore balance or free nodes
    simulation/        where pods can go
    subsets/, moves/   the rules that several features share
    framework/         what every controller is built on
    offline.py         what the command line may import

Every replica keeps its informers synced and is ready. Only the leader runs the controllers:

    listing ──synced──> standby ──takes the lease──> leading ──loses it, or SIGTERM──> exit
"""
