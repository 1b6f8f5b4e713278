"""Runs the benchmarks, prints their table and draws their chart."""

import argparse
import dataclasses
import importlib
import json
import os
import platform
import sys
from pathlib import Path

from benchmarks import chart, figures
from benchmarks.figures import Figure, Run

SECTIONS = (
    "drain",
    "hold",
    "forecast",
    "truth",
    "throughput",
    "extremes",
    "sampling",
    "floods",
    "stalls",
    "latency",
    "footprint",
    "dispatching",
    "scaling",
    "idle",
    "defrag",
    "spread",
    "rebalance",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="run just these sections")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1.0, help="shrink every cluster, for a quick look")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="where the results go")
    parser.add_argument("--descheduler", type=Path, help="that program, to compare rebalancing with")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    setting = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(heading := f"{setting}, scale {options.scale:g}, {options.repeats} repeats")
    found: list[Figure] = []
    for name in options.only:
        print(f"{name}...", file=sys.stderr, flush=True)
        section = importlib.import_module(f"benchmarks.{name}").measure(
            Run(
                repeats=options.repeats,
                scale=options.scale,
                descheduler=options.descheduler and options.descheduler.absolute(),
            )
        )
        (options.output / f"{name}.json").write_text(json.dumps([dataclasses.asdict(each) for each in section]))
        found += section
    print(figures.table(found))
    (options.output / "results.md").write_text(f"{heading}\n\n{figures.table(found)}")
    chart.draw(found, options.output / "performance.svg")


main()
