"""One line of the table: a figure, perhaps as a ratio to another, and what it should reach."""

import operator
import statistics
from collections.abc import Callable

import attrs

from lab.benchmark.rounds import Results, Trial

TIMES = "\N{MULTIPLICATION SIGN}"
_COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


@attrs.frozen
class Figure:
    trial: Trial
    name: str
    unit: str

    def rounds(self, results: Results) -> list[float]:
        return [figures[self.name] for figures in results[self.trial]]

    def median(self, results: Results) -> str:
        return shown(statistics.median(self.rounds(results)), self.unit)


@attrs.frozen
class Goal:
    sign: str
    limit: float

    def is_met(self, value: float) -> bool:
        return bool(_COMPARISONS[self.sign](value, self.limit))


def at_least(limit: float) -> Goal:
    return Goal("≥", limit)


def at_most(limit: float) -> Goal:
    return Goal("≤", limit)


def under(limit: float) -> Goal:
    return Goal("<", limit)


@attrs.frozen
class Row:
    title: str  # May name the fields of `Sizes`, in braces.
    figure: Figure
    against: Figure | None = None
    must: Goal | None = None
    aim: Goal | None = None
    summary: Callable[[list[float]], float] = statistics.median

    @property
    def figures(self) -> list[Figure]:
        return [self.figure, self.against] if self.against else [self.figure]

    @property
    def unit(self) -> str:
        return TIMES if self.against else self.figure.unit

    def rounds(self, results: Results) -> list[float]:
        """A ratio is taken within each round."""
        values = self.figure.rounds(results)
        if not self.against:
            return values
        others = self.against.rounds(results)
        return [value / other for value, other in zip(values, others, strict=True)]


def shown(value: float, unit: str = "") -> str:
    return f"{value:,.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"
