"""What is left of each ResourceQuota, as pods are removed and placed."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from berth_core.objects.pods import Pod
from berth_core.objects.quotas import Quota


class Charge(NamedTuple):
    """What a pod costs of one entry of a quota, such as `requests.cpu`."""

    quota: Quota
    entry: str
    amount: int
    free: int
    """What the pods that are not terminating leave of the entry."""


class QuotaUsage:
    """Adds up the pods of a namespace when its quotas are first asked about. A quota's own status lags."""

    def __init__(self, quotas: Iterable[Quota], pods_in: Callable[[str], Iterable[Pod]]) -> None:
        self._pods_in = pods_in
        self._quotas: dict[str, list[Quota]] = {}
        self._used: dict[str, Counter[str]] = {}
        for quota in quotas:
            self._quotas.setdefault(quota.namespace, []).append(quota)

    def charges(self, pod: Pod) -> Iterator[Charge]:
        for quota in self._quotas.get(pod.namespace, ()):
            for entry, amount in quota.cost(pod).items():
                yield Charge(quota, entry, amount, quota.hard[entry] - self._usage(quota)[entry])

    def refusal(self, pod: Pod, *, beside: Collection[Pod] = (), instead: bool = False) -> str:
        """The quota that would refuse to create the pod, in words; empty if none would.

        A copy of each pod `beside` it is created first. With `instead`, the pod itself has ended by then.
        """
        taken: Counter[tuple[str, str]] = Counter()
        for each in (charge for other in beside for charge in self.charges(other)):
            taken[each.quota.key, each.entry] += each.amount
        full = (c for c in self.charges(pod) if taken[c.quota.key, c.entry] + (0 if instead else c.amount) > c.free)
        return next((f"ResourceQuota {each.quota.key} has no room for more {each.entry}" for each in full), "")

    def taken_by(self, missing: Iterable[tuple[Pod, int]]) -> Counter[tuple[str, str]]:
        """What so many copies of each pod would take of each quota's entries, as far as the quotas admit them."""
        taken: Counter[tuple[str, str]] = Counter()
        for pod, number in missing:
            charges = list(self.charges(pod))
            fit = min([number, *((c.free - taken[c.quota.key, c.entry]) // c.amount for c in charges)])
            taken.update({(c.quota.key, c.entry): max(0, fit) * c.amount for c in charges})
        return taken

    def count(self, pod: Pod, change: int) -> None:
        """Add a pod or take it off. Call it before `pods_in` shows the change."""
        for quota in self._quotas.get(pod.namespace, ()):
            self._usage(quota).update({entry: change * amount for entry, amount in quota.cost(pod).items()})

    def _usage(self, quota: Quota) -> Counter[str]:
        if quota.key not in self._used:
            pods = [pod for pod in self._pods_in(quota.namespace) if not pod.terminating]
            alike = {(id(pod.spec), pod.finished): pod for pod in pods}
            used = self._used[quota.key] = Counter()
            for kind, number in Counter((id(pod.spec), pod.finished) for pod in pods).items():
                used.update({entry: number * amount for entry, amount in quota.cost(alike[kind]).items()})
        return self._used[quota.key]
