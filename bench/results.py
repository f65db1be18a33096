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
        spread = f" ({number(min(figures))} to {number(max(figures))})" if figures[1:] else ""
        return f"{number(median(figures))} {self.unit}{spread}"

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


@dataclass(frozen=True)
class Grid:
    """Figures that no target judges. `chart` has, for each kind of work, each engine's events a second."""

    rows: list[list[str]]
    chart: dict[str, dict[str, float]]
    met = None

    def __str__(self):
        return "\n".join([*heading(self.rows[0]), *map(_line, self.rows[1:])])


def heading(names=("Name", "Work", "Median", "Compared with", "Ratio", "Target")):
    return [_line(names), "|---" * len(names) + "|"]


def lines_of(name, results):
    return [_line([f"`{name}`", *each.cells()]) for each in results if isinstance(each, Result)]


def _line(cells):
    return f"| {' | '.join(cells)} |"
