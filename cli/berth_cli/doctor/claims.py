"""The check of DRA claims. Each scheduler allocates devices by its own books, so two can give one device away twice."""

from collections import defaultdict
from collections.abc import Iterator

from berth_cli.doctor.facts import Facts, Finding, Level, some


def under_both_schedulers(facts: Facts) -> Iterator[Finding]:
    name = facts.settings.scheduler_name
    schedulers = {pod.uid: pod.spec.scheduler_name for pod in facts.pods}
    own: defaultdict[str, set[str]] = defaultdict(set)
    others: defaultdict[str, set[str]] = defaultdict(set)
    for claim in facts.claims:
        if claim.allocated is None:
            continue
        for uid in claim.allocated.users & schedulers.keys():
            for device in claim.allocated.devices:
                (own if schedulers[uid] == name else others)[device.driver].add(claim.key)
    for driver in sorted(own.keys() & others.keys()):
        message = (
            f"the devices of {driver} are claimed under the scheduler {name} ({some(own[driver])})"
            f" and under another ({some(others[driver])}): the two can allocate one device twice"
        )
        yield Finding(Level.WARNING, message, "give all pods that claim them the same schedulerName")
