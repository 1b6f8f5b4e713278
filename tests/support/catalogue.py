"""The metrics that the code defines, and the queries that name them."""

import json
import re
import subprocess
import sys
from functools import cache

import yaml

from deploy.generate import files

REFUSALS = "apiserver_validating_admission_policy_check_total"
"""The API server's own counter."""
QUIET = {"berth_dispatcher_retries_total", "berth_watch_failures_total", REFUSALS}
"""Counters that have no series until something has failed."""
# In a process of its own, where no test has defined a metric.
_DEFINE_ALL = """
import json
from prometheus_client import disable_created_metrics, generate_latest
from berth_cli import reference

disable_created_metrics()
labels = {}
for name, metric in reference.defined_metrics().items():
    labels[name] = metric._labelnames
    if metric._labelnames:
        metric.labels(*metric._labelnames)
print(json.dumps([labels, generate_latest().decode()]))
"""


@cache
def defined():
    """The label names of each metric, and a scrape in which each has a series."""
    return json.loads(subprocess.run([sys.executable, "-c", _DEFINE_ALL], capture_output=True, check=True).stdout)


def panel_queries():
    panels = json.loads((files.CHART / "files/dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel.get("targets", ())]


def alert_rules():
    groups = yaml.safe_load((files.CHART / "files/alerts.yaml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def queries():
    return panel_queries() + [rule["expr"] for rule in alert_rules()]


def metrics_in(query):
    """Whatever is neither a function, a keyword, a label, a duration nor a number."""
    bare = re.sub(r"\{[^}]*\}|\[[^]]*\]|\bby \([^)]*\)", " ", query)
    return set(re.findall(r"\b[a-z_]\w*\b(?!\s*\()", bare)) - {"and", "or", "unless"}


def labels_in(query):
    grouped = [name for names in re.findall(r"\bby \(([^)]*)\)", query) for name in re.findall(r"\w+", names)]
    return {*grouped, *re.findall(r'(\w+)=~?"', query)}
