"""Draws how each figure stands against its target."""

from pathlib import Path

from matplotlib import pyplot, ticker

from benchmarks.figures import Figure


def draw(figures: list[Figure], file: Path) -> None:
    """A count that must be zero has no margin to draw."""
    drawn = [each for each in figures if each.target and each.judged > 0 and each.at_most > 0]
    margins = [each.judged / each.at_least if each.at_least > 0 else each.at_most / each.judged for each in drawn]
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "berth", "font.size": 9})
    chart, axes = pyplot.subplots(figsize=(9, 0.9 + 0.3 * len(drawn)), layout="constrained")
    colours = ["#2a7f62" if each.met else "#c2402a" for each in drawn]
    bars = axes.barh([each.measure for each in drawn], [margin - 1 for margin in margins], left=1, color=colours)
    axes.bar_label(bars, [f"{each.judged:.3g} ({each.target})" for each in drawn], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="margin over the target (right of the line is met)")
    axes.set_xlim(min([1, *margins]) / (1.1 if all(each.met for each in drawn) else 2), max([1, *margins]) * 2)
    axes.xaxis.set_major_locator(ticker.LogLocator(base=2))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    chart.savefig(file, metadata={"Date": None, "Creator": None} if file.suffix == ".svg" else None)
