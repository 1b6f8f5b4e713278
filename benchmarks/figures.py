"""A measured figure and its target."""

import math
import statistics
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Run:
    repeats: int
    scale: float
    """1 is the size that the targets are stated for."""

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


@dataclass(frozen=True, kw_only=True)
class Figure:
    """With baseline samples, the target applies to the ratio of the medians; without, to the median itself."""

    measure: str
    unit: str
    samples: list[float]
    baseline: str = ""
    baseline_samples: list[float] | None = None
    at_least: float = -math.inf
    at_most: float = math.inf

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def judged(self) -> float:
        return self.median / statistics.median(self.baseline_samples) if self.baseline_samples else self.median

    @property
    def target(self) -> str:
        if self.at_least > -math.inf:
            return f"at least {self.at_least:g}"
        return f"at most {self.at_most:g}" if self.at_most < math.inf else ""

    @property
    def met(self) -> bool:
        return self.at_least <= self.judged <= self.at_most


def table(figures: list[Figure]) -> str:
    """Markdown, with each median followed by the range of its samples."""
    rows = [("measure", "Berth", "baseline", "ratio", "target"), ("---",) * 5]
    for each in figures:
        baseline = f"{each.baseline}: {_spread(each.baseline_samples, each.unit)}" if each.baseline_samples else ""
        verdict = f"{each.target}: {'met' if each.met else '**missed**'}" if each.target else ""
        ratio = _number(each.judged) if each.baseline_samples else ""
        rows.append((each.measure, _spread(each.samples, each.unit), baseline, ratio, verdict))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _spread(samples: list[float], unit: str) -> str:
    span = f" ({_number(min(samples))} to {_number(max(samples))})" if len(set(samples)) > 1 else ""
    return f"{_number(statistics.median(samples))} {unit}{span}".strip()


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.{1 if abs(value) >= 10 else 2}f}"
