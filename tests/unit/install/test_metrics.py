"""The metrics are well named, and the queries agree with them."""

import re
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import catalogue

SCRAPERS = {"up", "process_cpu_seconds_total", "process_resident_memory_bytes"}


def test_names_follow_the_rules_of_prometheus():
    for family in text_string_to_metric_families(catalogue.defined()[1]):
        if family.name.startswith(("python_", "process_")):
            continue
        labels = [label for sample in family.samples for label in sample.labels]
        assert re.fullmatch(r"berth(_[a-z0-9]+)+", family.name)
        assert not re.search(r"_(total|count|sum|bucket|ms|milliseconds|minutes|hours|percent)$", family.name)
        assert family.type != "histogram" or family.name.endswith("_seconds")
        assert family.documentation
        assert all(re.fullmatch(r"[a-z_]+", label) for label in labels)
        assert not {"job", "instance", "namespace", "name", "node", "pod"}.intersection(labels), "unbounded or taken"


@pytest.mark.skipif(not shutil.which("promtool"), reason="no promtool on the PATH; conda-forge's Prometheus lacks it")
def test_every_metric_passes_promtools_lint():
    command = ["promtool", "check", "metrics"]
    done = subprocess.run(command, input=catalogue.defined()[1], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@pytest.mark.parametrize("query", catalogue.queries())
def test_a_query_names_only_metrics_and_labels_that_exist(query):
    names, known = catalogue.metrics_in(query), catalogue.defined()[0] | dict.fromkeys(SCRAPERS, ())
    known[catalogue.REFUSALS] = "policy", "enforcement_action"

    assert names
    for name in names:
        labels = [*known[name.removesuffix("_bucket")], *(["le"] if name.endswith("_bucket") else [])]
        asked = " ".join(re.findall(rf"\bby \([^)]*\)|{name}\{{[^}}]*\}}", query))
        assert catalogue.labels_in(asked) <= {"job", "instance", *labels}
