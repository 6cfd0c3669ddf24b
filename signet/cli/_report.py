"""How a command reports: as text, or as JSON."""

import json
from collections.abc import Iterable, Sequence

import click

from signet.errors import printable


def report(facts: object, text: str, as_json: bool) -> None:
    click.echo(json.dumps(facts, indent=2) if as_json else text)


def table(rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. A cell may hold untrusted text."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else printable(str(value), 5000)
