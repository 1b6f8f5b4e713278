# A Prometheus rule file. The jobs are named as the Services are: berth-operator, berth-extender and berth-agent.
# The chart leaves out the group of a role that is switched off.
groups:
  - name: berth
    rules:
      - alert: BerthWatchFailing
        expr: rate(berth_watch_failures_total[5m]) > 0 unless berth_watch_connected == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} cannot watch {{ $labels.resource }}, and acts on old data."
          runbook_url: docs/troubleshooting.md#berthwatchfailing
      - alert: BerthWritesFailing
        expr: sum by (job) (rate(berth_dispatcher_retries_total[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The API server keeps throttling or failing the writes of {{ $labels.job }}."
          runbook_url: docs/troubleshooting.md#berthwritesfailing
  - name: berth-operator
    rules:
      - alert: BerthOperatorHasNoLeader
        expr: absent(berth_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No operator leads, so nothing fails over or migrates, pods with the gate berth.dev/spread cannot start, and held evictions stay held.
          runbook_url: docs/troubleshooting.md#berthoperatorhasnoleader
      - alert: BerthEvictionsHeld
        # The API server counts the refusals, so this fires with no operator too.
        expr: >-
          sum(increase(apiserver_validating_admission_policy_check_total{policy="berth-operator-holds-evictions",enforcement_action="deny"}[15m])) > 0
          unless on () sum(increase(berth_migration_jobs_finished_total[15m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: An autoscaler's evictions are being refused while no pod moves, so it cannot remove nodes.
          runbook_url: docs/troubleshooting.md#berthevictionsheld
      - alert: BerthClusterOutage
        expr: max(berth_cluster_outage) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Most nodes are not Ready, so Berth deletes and replaces no pod on them. Check the network.
          runbook_url: docs/troubleshooting.md#berthclusteroutage
      - alert: BerthSubsetUnschedulable
        expr: max(berth_uniteddeployment_unschedulable_subsets) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A UnitedDeployment has been skipping a subset for an hour. `berth status -A` says why.
          runbook_url: docs/troubleshooting.md#berthsubsetunschedulable
      - alert: BerthGatedPodsWaiting
        expr: max(berth_workloadspread_oldest_gated_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Pods wait at the scheduling gate berth.dev/spread, and cannot start. `berth doctor` names them.
          runbook_url: docs/troubleshooting.md#berthgatedpodswaiting
      - alert: BerthUnitedDeploymentStalled
        expr: max(berth_uniteddeployment_stalled) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A UnitedDeployment's rollout has stalled, or its spec cannot be met. `berth status -A` says which.
          runbook_url: docs/troubleshooting.md#berthuniteddeploymentstalled
      - alert: BerthWorkloadSpreadStalled
        expr: max(berth_workloadspread_stalled) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A WorkloadSpread cannot be carried out. `berth status -A` says which.
          runbook_url: docs/troubleshooting.md#berthworkloadspreadstalled
      - alert: BerthDrainGaveUp
        expr: sum(increase(berth_migration_jobs_finished_total{phase="Failed",reason="GivenUp"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A drain gave up moving a pod, so its node may not be empty.
          runbook_url: docs/troubleshooting.md#berthdraingaveup
      - alert: BerthMigrationStuck
        # The second kind of wait is part of every busy drain, so it counts only while no job ends.
        expr: >-
          max by (reason) (berth_migration_jobs_blocked{reason=~"FailedCreateReservation|FailedEvict|GroupIncomplete|UnknownReplicas|Unschedulable|WaitForScheduler"}) > 0
          or max by (reason) (berth_migration_jobs_blocked{reason=~"MaxUnavailablePerWorkload|WaitForReplacement"}) > 0
          unless on () sum(increase(berth_migration_jobs_finished_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "For half an hour, migrations have waited with {{ $labels.reason }}."
          runbook_url: docs/troubleshooting.md#berthmigrationstuck
      - alert: BerthMigrationsFailing
        # Not the jobs that were refused, or whose pod left or was replaced without them.
        expr: >-
          sum by (reason) (increase(berth_migration_jobs_finished_total{phase="Failed",reason=~"MissingReservation|NoReplacement|PodInTheWay|ReplacementLost|ReplacementNotReady|ReturnedToSource|Timeout"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Migrations keep failing with {{ $labels.reason }}."
          runbook_url: docs/troubleshooting.md#berthmigrationsfailing
  - name: berth-extender
    rules:
      - alert: BerthExtenderDown
        expr: absent(up{job="berth-extender"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No extender answers, so the pods of its scheduler stay Pending.
          runbook_url: docs/troubleshooting.md#berthextenderdown
      - alert: BerthExtenderSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_extender_verb_duration_seconds_bucket{verb="filter"}[5m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The filter takes over 250 ms, and pods are scheduled one at a time.
          runbook_url: docs/troubleshooting.md#berthextenderslow
      - alert: BerthTopologyStale
        # An idle node's topology is rightly old. It is stale when a pod was bound and it does not follow.
        expr: max(berth_extender_oldest_charge_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A node's topology does not show a pod that was bound minutes ago. `berth doctor` names the node.
          runbook_url: docs/troubleshooting.md#berthtopologystale
      - alert: BerthTopologyUnusable
        expr: max by (problem) (berth_extender_unusable_topologies) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Topology data is unusable ({{ $labels.problem }}). `berth doctor` names the nodes."
          runbook_url: docs/troubleshooting.md#berthtopologyunusable
  - name: berth-agent
    rules:
      - alert: BerthAgentCannotReadKubelet
        expr: berth_agent_kubelet_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The agent {{ $labels.instance }} gets no answer from its kubelet."
          runbook_url: docs/troubleshooting.md#berthagentcannotreadkubelet
      - alert: BerthAgentCannotPublish
        expr: rate(berth_agent_publish_failures_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent {{ $labels.instance }} cannot write its node's topology."
          runbook_url: docs/troubleshooting.md#berthagentcannotpublish
