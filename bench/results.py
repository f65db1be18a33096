"""What a benchmark reports, and the table of it all."""

from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Target:
    bound: float
    at_least: bool
    absolute: bool = False  # It bounds Tidewell's figure, not the ratio.
    inverted: bool = False  # The ratio is the peer's figure over Tidewell's.


def at_least(ratio):
    return Target(ratio, at_least=True)


def at_most(ratio):
    return Target(ratio, at_least=False)


def faster_by(ratio):
    return Target(ratio, at_least=True, inverted=True)


def under(figure):
    return Target(figure, at_least=False, absolute=True)


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Result:
    """Each repeat's figure, and those that it is compared with. Targets are judged on the medians."""

    work: str
    unit: str
    figures: list[float]
    peer: str
    peer_figures: list[float]
    target: Target | None = None

    @property
    def ratio(self):
        ratio = median(self.figures) / median(self.peer_figures)
        return 1 / ratio if self.target and self.target.inverted else ratio

    @property
    def met(self):
        if self.target is None:
            return None
        judged = median(self.figures) if self.target.absolute else self.ratio
        return judged >= self.target.bound if self.target.at_least else judged <= self.target.bound

    def summary(self, figures):
        best = max(figures) if self.unit.endswith("/s") else min(figures)
        return f"{number(median(figures))} {self.unit}" + (f" (best {number(best)})" if figures[1:] else "")

    def cells(self):
        goal = ""
        if target := self.target:
            bound = f"{target.bound:g} {self.unit}" if target.absolute else f"{target.bound:g}"
            goal = f"{'>=' if target.at_least else '<='} {bound}: {'met' if self.met else 'MISSED'}"
        peer = f"{self.peer}: {self.summary(self.peer_figures)}"
        ratio = number(self.ratio) + (" times faster" if target and target.inverted else "")
        return [self.work, self.summary(self.figures), peer, ratio, goal]

    def __str__(self):
        return " | ".join(self.cells())


def print_table(results):
    """As Markdown, ready for the docs."""
    rows = [["Work", "Median", "Compared with", "Ratio", "Target"], *(result.cells() for result in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    print()
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
