"""A measured figure and its baseline."""

import statistics
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Run:
    repeats: int
    scale: float
    """1 is the size of the figures in docs/performance.md."""
    descheduler: Path | None = None

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))


@dataclass(frozen=True, kw_only=True)
class Figure:
    """The samples of one measure, and those of its baseline from the same run, if it has one."""

    measure: str
    unit: str
    samples: list[float]
    baseline: str = ""
    baseline_samples: list[float] | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def ratio(self) -> float | None:
        """Of the medians. None without a baseline, or with one of zero."""
        baseline = statistics.median(self.baseline_samples) if self.baseline_samples else 0
        return self.median / baseline if baseline else None


def table(figures: list[Figure]) -> str:
    """Markdown, with each median followed by the range of its samples."""
    rows = [("measure", "Berth", "baseline", "ratio"), ("---",) * 4]
    for each in figures:
        baseline = f"{each.baseline}: {_spread(each.baseline_samples, each.unit)}" if each.baseline_samples else ""
        ratio = "" if each.ratio is None else _number(each.ratio)
        rows.append((each.measure, _spread(each.samples, each.unit), baseline, ratio))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _spread(samples: list[float], unit: str) -> str:
    span = f" ({_number(min(samples))} to {_number(max(samples))})" if len(set(samples)) > 1 else ""
    return f"{_number(statistics.median(samples))} {unit}{span}".strip()


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.{1 if abs(value) >= 10 else 2}f}"
