"""The Grafana dashboard."""

from typing import NamedTuple

from berth_core.objects.records import Document

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_COLUMNS, _WIDTH, _HEIGHT = 3, 8, 8


class Panel(NamedTuple):
    title: str
    unit: str
    query: str
    legend: str


def _rate(title: str, metric: str, *labels: str) -> Panel:
    query = f"sum by ({', '.join(labels)}) (rate({metric}[$__rate_interval]))"
    return Panel(title, "ops", query, _legend(labels) or title)


def _level(title: str, metric: str, *labels: str, unit: str = "short") -> Panel:
    """Replicas see the same cluster, so their gauges must not be added up."""
    return Panel(title, unit, f"max by ({', '.join(labels)}) ({metric})", _legend(labels) or title)


def _slowest(title: str, metric: str, label: str) -> Panel:
    query = f"histogram_quantile(0.99, sum by (le, {label}) (rate({metric}_bucket[$__rate_interval])))"
    return Panel(f"{title}, 99th percentile", "s", query, _legend((label,)))


def _legend(labels: tuple[str, ...]) -> str:
    return " ".join(f"{{{{{label}}}}}" for label in labels)


ROWS = {
    "Scheduling": (
        _slowest("Verb latency", "berth_extender_verb_duration_seconds", "verb"),
        _rate("Nodes refused", "berth_extender_refusals_total", "reason"),
        _rate("Binds", "berth_extender_binds_total", "outcome"),
        _level("Pods not yet in topology data", "berth_extender_ledger_charges"),
        _level("Longest wait for topology data", "berth_extender_oldest_charge_seconds", unit="s"),
        _level("Age of the oldest topology", "berth_extender_topology_age_seconds", unit="s"),
        _level("Unusable topologies", "berth_extender_unusable_topologies", "problem"),
        Panel("Agents without their kubelet", "short", "sum(1 - berth_agent_kubelet_up)", "agents"),
        _rate("Topology writes", "berth_agent_writes_total"),
    ),
    "Failover and migration": (
        _rate("Failovers", "berth_uniteddeployment_failovers_total", "cause"),
        _level("Skipped subsets", "berth_uniteddeployment_unschedulable_subsets"),
        _level("Migrations", "berth_migration_jobs", "phase"),
        _level("Migrations held back", "berth_migration_jobs_blocked", "reason"),
        _rate("Migrations finished", "berth_migration_jobs_finished_total", "phase", "reason"),
        _rate("Evictions", "berth_migration_evictions_total", "outcome"),
    ),
    "Rebalancing and consolidation": (
        _level("Out of balance", "berth_imbalance", "measure", "mendable"),
        _level("Workloads left alone after a move in vain", "berth_backed_off_workloads"),
        _level("Nodes that could be freed", "berth_freeable_nodes"),
        _level("Nodes cordoned by consolidation", "berth_consolidated_nodes"),
        _rate("Planned moves", "berth_planned_moves_total", "purpose"),
    ),
    "Machinery": (
        _level("Leader", "berth_leader", "instance"),
        _level("Queue depth", "berth_queue_depth", "queue", "state"),
        _rate("Wake-ups", "berth_queue_wakeups_total", "queue", "cause"),
        _rate("Writes", "berth_dispatcher_writes_total", "verb", "outcome"),
        _slowest("Wait before a write", "berth_dispatcher_wait_seconds", "lane"),
        Panel("Watches open", "short", "min by (job, resource) (berth_watch_connected)", "{{job}} {{resource}}"),
        _rate("Full lists", "berth_watch_lists_total", "job", "resource"),
        _level("Memory", 'process_resident_memory_bytes{job=~"berth-.+"}', "job", unit="bytes"),
        _level("CPU", 'rate(process_cpu_seconds_total{job=~"berth-.+"}[$__rate_interval])', "job"),
    ),
}


def build() -> Document:
    panels: list[Document] = []
    top = 0
    for title, row in ROWS.items():
        panels.append({"type": "row", "title": title, "gridPos": {"x": 0, "y": top, "w": 24, "h": 1}})
        for position, panel in enumerate(row):
            down, across = divmod(position, _COLUMNS)
            panels.append(_graph(panel, across * _WIDTH, top + 1 + down * _HEIGHT))
        top = panels[-1]["gridPos"]["y"] + _HEIGHT
    return {
        "uid": "berth",
        "title": "Berth",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}]},
        "panels": [{"id": number} | panel for number, panel in enumerate(panels, 1)],
    }


def _graph(panel: Panel, x: int, y: int) -> Document:
    return {
        "type": "timeseries",
        "title": panel.title,
        "datasource": _SOURCE,
        "gridPos": {"x": x, "y": y, "w": _WIDTH, "h": _HEIGHT},
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0}, "overrides": []},
        "targets": [{"refId": "A", "expr": panel.query, "legendFormat": panel.legend}],
    }
