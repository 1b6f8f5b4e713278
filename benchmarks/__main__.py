"""Runs the benchmarks, saves each section's figures as it ends, and draws their chart."""

import argparse
import dataclasses
import importlib
import json
import multiprocessing
import os
import platform
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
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
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="shrink every cluster, for a quick look")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="where the results go")
    parser.add_argument("--descheduler", type=Path, help="that program, to compare rebalancing with")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    descheduler = options.descheduler and options.descheduler.absolute()
    run = Run(repeats=options.repeats, scale=options.scale, descheduler=descheduler)
    setting = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    print(report := f"{setting}, scale {run.scale:g}, {run.repeats} repeats\n", flush=True)
    found: list[Figure] = []
    failed = []
    for name in options.only:
        print(f"{name}...", file=sys.stderr, flush=True)
        began, saved = time.monotonic(), options.output / f"{name}.json"
        saved.unlink(missing_ok=True)
        section = _measure(name, run)
        seconds = round(time.monotonic() - began)
        if section is None:
            failed.append(name)
            text = f"\n## {name} failed after {seconds} s\n"
        else:
            found += section
            saved.write_text(json.dumps({"seconds": seconds, "figures": list(map(dataclasses.asdict, section))}))
            text = f"\n## {name}, in {seconds} s\n\n{figures.table(section)}"
        print(text, flush=True)
        (options.output / "results.md").write_text(report := report + text)
    chart.draw(found, options.output / "performance.svg")
    if failed:
        sys.exit(f"some sections failed: try them again with --only {' '.join(failed)}")


def _measure(name: str, run: Run) -> list[Figure] | None:
    """A section's figures, or None if it fails. It has a process of its own, so that it inherits no cache or heap."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(importlib.import_module(f"benchmarks.{name}").measure, run).result()
    except Exception:
        traceback.print_exc()
        return None


main()
