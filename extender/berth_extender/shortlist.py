"""Passes only the best of the nodes that fit. kube-scheduler then has fewer names to decode, score and send back."""

import itertools
from collections.abc import Container, Mapping, Sequence
from typing import Any

from berth_core.numa import shape
from berth_core.objects.nodes import Node
from berth_core.runtime.store import Store
from berth_extender import scoring
from berth_extender.filters.budget import Budget
from berth_extender.filters.numa_filter import Review
from berth_extender.protocol import ExtenderArgs
from berth_extender.scoring import Fit

LENGTH = 24
_FEWEST_OFFERED = 100  # with fewer, there is little to gain
_FEWEST_JUDGED = 96


class Shortlist:
    """Chooses by Berth's scores, and keeps out of the way where kube-scheduler's own could decide otherwise."""

    def __init__(self, nodes: Store[Node], *, pack: bool) -> None:
        self._pack = pack
        self._avoided: set[str] = set()
        """The nodes with a PreferNoSchedule taint, which outweighs any score of Berth's."""
        nodes.subscribe(self._node_changed, replay=True)

    def suits(self, args: ExtenderArgs) -> bool:
        """Berth cannot tell which nodes are best for a pod with preferences, or one that needs no alignment."""
        spec = args.pod.spec
        return len(args.names) >= _FEWEST_OFFERED and not spec.has_preferences and shape.of(spec).needs_alignment

    def budget(self, seconds: float) -> Budget:
        return _UntilEnough(seconds, self._avoided)

    def choose(self, review: Review) -> dict[str, int] | None:
        """The best nodes with their scores, or None if too few have a score."""
        names, verdicts = review.names, review.verdicts
        if self._avoided:
            verdicts = [None if name in self._avoided else each for name, each in zip(names, verdicts, strict=True)]
        # Scored among all that fit: spread over the best alone, small differences would outweigh the built-in scores.
        by_fit: Mapping[Any, int] = scoring.scores(
            [each for each in set(verdicts) if type(each) is Fit], pack=self._pack
        )
        scores = list(map(by_fit.get, verdicts, itertools.repeat(0)))
        best = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)[:LENGTH]
        return {names[at]: scores[at] for at in best} if len(best) == LENGTH and scores[best[-1]] else None

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is not None and any(taint.effect == "PreferNoSchedule" for taint in new.taints):
            self._avoided.add(new.key)
        elif old is not None:
            self._avoided.discard(old.key)


class _UntilEnough(Budget):
    """Also stops once there is a fair choice of nodes, and a whole shortlist of them aligns the pod perfectly.

    Kept verdicts do not count toward that choice: earlier pods of the shape have taken the best of them.
    """

    def __init__(self, seconds: float, avoided: Container[str]) -> None:
        super().__init__(seconds)
        self._avoided, self._judged, self._good = avoided, 0, 0

    def stops(self, names: Sequence[str], verdicts: Sequence[object], last: int) -> bool:
        self._judged += 1
        if self._judged >= _FEWEST_JUDGED:
            for at in range(len(names)) if self._judged == _FEWEST_JUDGED else (last,):
                if type(fit := verdicts[at]) is Fit and not fit.alignment.unpreferred:
                    self._good += names[at] not in self._avoided
        return self._good >= LENGTH or self.spent()
