"""The one order of the measures, and what a move must not make worse. No I/O."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from berth_core.apis.config import descheduler
from berth_core.apis.config.descheduler import EnabledPlugin, EvictorArguments, Plugin, TaintArguments
from berth_core.objects.pods import Pod
from berth_operator.rebalance import crowding, measures
from berth_operator.rebalance.draft import WORSENS, Draft, Objection
from berth_operator.rebalance.measures import Effect, Guard, Imbalance, Measure
from berth_operator.rebalance.spreads import TopologySpread
from berth_operator.simulation.time_slices import Steps

_RANK = {kind: rank for rank, kind in enumerate(Imbalance)}


class Order(NamedTuple):
    """A policy's measures."""

    enabled: list[Measure[Any]]
    kept: list[Guard]
    """What pods ask for and the policy does not restore. Evening out or freeing nodes still makes it no worse."""

    def guards(self, measure: Measure[Any] | None) -> list[Guard]:
        """The measures that a move for this one must not raise. None stands for consolidation, which is last."""
        before = self.enabled if measure is None else self.enabled[: self.enabled.index(measure)]
        is_late = measure is None or _RANK[measure.kind] >= _RANK[Imbalance.DUPLICATES]
        return [*before, *self.kept] if is_late else [*before]


def of(draft: Draft) -> Steps[Order]:
    enabled = [measure for each in draft.policy.enabled for measure in _measures(draft, each)]
    enabled.sort(key=lambda measure: _RANK[measure.kind])
    anyone, kinds = EnabledPlugin(Plugin.TAINTS, TaintArguments(), EvictorArguments()), {m.kind for m in enabled}
    wishes = (
        *_spreads(draft, anyone, ("DoNotSchedule", "ScheduleAnyway")),
        measures.UntoleratedSoftTaints(draft, anyone),
        measures.PreferredNodeAffinity(draft, anyone),
    )
    kept = [measure for measure in wishes if measure.kind not in kinds]
    for measure in (*enabled, *kept):
        if isinstance(measure, TopologySpread):
            yield from measure.find_constraints()
    return Order(enabled, [*kept, measures.PreferredAntiAffinity(draft)])


def effects(pod: Pod, of_measures: Sequence[Guard]) -> list[tuple[str, Effect]]:
    return [(measure.kind, effect) for measure in of_measures if (effect := measure.effect(pod))]


def raises_none(found: Sequence[tuple[str, Effect]]) -> Objection:
    """Objects to a node at which one of these `effects` is a rise."""
    return lambda node: next((WORSENS + kind for kind, effect in found if effect(node) > 0), "")


def _measures(draft: Draft, enabled: EnabledPlugin) -> Iterator[Measure[Any]]:
    arguments = enabled.arguments
    match enabled.plugin:
        case Plugin.TAINTS:
            yield measures.UntoleratedTaints(draft, enabled)
            if arguments.include_prefer_no_schedule:
                yield measures.UntoleratedSoftTaints(draft, enabled)
        case Plugin.NODE_AFFINITY:
            if descheduler.REQUIRED in arguments.node_affinity_type:
                yield measures.RequiredNodeAffinity(draft, enabled)
            if descheduler.PREFERRED in arguments.node_affinity_type:
                yield measures.PreferredNodeAffinity(draft, enabled)
        case Plugin.ANTI_AFFINITY:
            yield measures.PodAntiAffinity(draft, enabled)
        case Plugin.SPREAD:
            yield from _spreads(draft, enabled, arguments.constraints or ("DoNotSchedule",))
        case Plugin.DUPLICATES:
            yield crowding.Duplicates(draft, enabled)
        case Plugin.LOW_UTILIZATION:
            yield crowding.Utilization(draft, enabled)


def _spreads(draft: Draft, enabled: EnabledPlugin, kinds: Sequence[str]) -> Iterator[Measure[Any]]:
    for kind in set(kinds):
        for by_node in (False, True):  # a zone outranks a node
            yield TopologySpread(draft, enabled, hard=kind == "DoNotSchedule", by_node=by_node)
