"""Puts a benchmark's tables, and its chart, in the manual."""

import re
from pathlib import Path

from bench.results import Grid, lines_of

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
COLOURS = ("#0b6e99", "#7cc0dd", "#d9730d", "#f2b880", "#9b9a97")


def record(name, results):
    """Replaces the page's rows that start with the name, and the table under its chart."""
    text = _replaced(PAGE.read_text(), rf"^(\| `{name}` \|.*\n)+", lines_of(name, results))
    for each in results:
        if isinstance(each, Grid):
            text = _replaced(text, rf"(?<=\({name}.png\)\n\n)(\|.*\n)+", [str(each)])
            draw(each.chart, PAGE.with_name(f"{name}.png"))
    PAGE.write_text(text)


def _replaced(text, pattern, lines):
    text, found = re.subn(pattern, lambda _: "\n".join([*lines, ""]), text, flags=re.MULTILINE)
    if found != 1:
        raise LookupError(f"{PAGE.name} has {found} places like {pattern}")
    return text


def draw(rates, path):
    from matplotlib.figure import Figure  # Only `make bench-flink` installs it.

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    axes, engines = figure.subplots(), list(next(iter(rates.values())))
    width = 0.8 / len(engines)
    for place, (engine, colour) in enumerate(zip(engines, COLOURS, strict=True)):
        offsets = [at + (place + 0.5) * width - 0.4 for at in range(len(rates))]
        axes.bar(offsets, [each[engine] / 1000 for each in rates.values()], width, label=engine, color=colour)
    axes.set(yscale="log", ylabel="Thousand events a second", xticks=range(len(rates)), xticklabels=rates)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(engines), frameon=False)
    figure.savefig(path, dpi=110)
