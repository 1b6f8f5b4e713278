"""The manual is short, its links resolve, and it names what users meet."""

import re
import subprocess

import pytest
import yaml

from berth_core.apis.config import descheduler
from berth_core.apis.podmigrationjob.names import EvictionCheck, JobReason
from tests.support.manual import ROOT, blocks

DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))
NO_GUIDES = {"README.md", "architecture.md", "performance.md", "troubleshooting.md"}
GUIDES = [page for page in PAGES if page.parent == DOCS and page.name not in NO_GUIDES]


def words(pages):
    return sum(len(page.read_text().split()) for page in pages)


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """As GitHub derives them from the headings."""
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", prose(page))}


def links(page):
    """The file and the anchor of each relative link."""
    found = [each.partition("#") for each in re.findall(r"\]\(([^):\s]+)\)", prose(page))]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in found]


def broken(targets):
    return [(path, anchor) for path, anchor in targets if not path.exists() or (anchor and anchor not in anchors(path))]


def test_it_can_be_read_in_a_sitting():
    assert {page.name: lines for page in GUIDES if (lines := len(page.read_text().splitlines())) >= 100} == {}
    assert 0 < words(GUIDES) < 6_000
    assert words(PAGES) < 30_000


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_and_anchor_resolves(page):
    assert broken(links(page)) == []


def test_the_index_links_to_every_page():
    assert set(PAGES) - {path for path, _ in links(DOCS / "README.md")} == {DOCS / "README.md"}


def test_every_page_that_the_code_or_the_chart_names_exists():
    folders = ["agent", "benchmarks", "cli", "core", "deploy", "extender", "operator", "sandbox", "Makefile"]
    command = ["grep", "-rIohE", r"docs/[a-z/-]+\.md(#[a-z-]+)?", *folders]
    named = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()

    assert broken((ROOT / path, anchor) for path, _, anchor in (each.partition("#") for each in named)) == []


def test_it_names_every_check_and_reason_of_a_job():
    text = "".join((DOCS / f"reference/{name}.md").read_text() for name in ("migration", "surge", "reservation"))

    assert [name for name in (*EvictionCheck, *JobReason) if f"`{name}`" not in text] == []


def test_the_guides_policy_is_the_default_with_load_and_empty_dirs_added():
    [written] = [yaml.safe_load(each) for each in blocks("rebalance.md", "yaml") if "DeschedulerPolicy" in each]
    policy, default = descheduler.read(written), descheduler.read(None)
    arguments = {each.plugin: each.arguments for each in policy.enabled}

    assert arguments.pop(descheduler.Plugin.LOW_UTILIZATION)
    assert arguments == {each.plugin: each.arguments for each in default.enabled}
    assert policy.evictors[0].protections == default.evictors[0].protections - {"PodsWithLocalStorage"}
    assert policy.notes == []
