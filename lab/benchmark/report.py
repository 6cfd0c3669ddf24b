"""The results as Markdown, with what they were measured on."""

import platform
import re
import subprocess
import textwrap
from collections.abc import Iterable
from pathlib import Path

import attrs
import psutil

from lab.benchmark.bench import Bench, Sizes
from lab.benchmark.contenders import VERIFIED
from lab.benchmark.rounds import Results
from lab.benchmark.rows import Goal, Row, shown
from signet import __version__

_COLUMNS = ("Measure", "Result", "Must", "Aim", "Medians compared", "Range", "Rounds")
_METHOD = (
    "A result is the median of its rounds, and a longest wait is the worst of them. Ratios are"
    " taken within a round. A backlog is timed from the contender's first write to its last"
    " certificate, as a watch on the API server reports them, and up to {verified} certificates"
    " of each trial are fetched and verified. The stock peer's rate is its steady one, over"
    " {stock_sample} certificates of the same backlog.",
    "The cost of a new namespace is the issuer's CPU over {events} of them, each created once the"
    " last has its copy. The two clusters have control planes of their own, without fsync, and"
    " take turns; in both, every namespace is allowed and holds a copy.",
    "A refused copy is tried again after at most 0.5, 2, 8, 32 and 128 s, and from then on every"
    ' 150 to 300 s. "At rest" is the {rest_seconds} s that begin {backoff_seconds} s after the'
    " first refusals. The API server's own counter gives the writes to ConfigMaps in that time.",
)


def table(rows: Iterable[Row], results: Results, sizes: Sizes) -> str:
    lines = [_COLUMNS, ("---",) * len(_COLUMNS), *(_cells(row, results, sizes) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def method(sizes: Sizes) -> str:
    paragraphs = (text.format(verified=VERIFIED, **attrs.asdict(sizes)) for text in _METHOD)
    return "\n\n".join(textwrap.fill(paragraph, 100) for paragraph in paragraphs)


def setting(bench: Bench) -> str:
    kubernetes = bench.plane.admin.get("/version").json()["gitVersion"]
    etcd = subprocess.check_output([bench.plane.programs / "etcd", "--version"], text=True)
    return textwrap.fill(
        f"{psutil.cpu_count()} cores ({_processor()}) and"
        f" {psutil.virtual_memory().total / 2**30:.0f} GiB, shared by every process;"
        f" {platform.system()}, Python {platform.python_version()}, Signet {__version__},"
        f" Kubernetes {kubernetes}, etcd {etcd.split()[2]} with fsync on.",
        100,
    )


def _cells(row: Row, results: Results, sizes: Sizes) -> tuple[str, ...]:
    rounds = row.rounds(results)
    result = row.summary(rounds)

    def verdict(goal: Goal | None) -> str:
        if not goal:
            return ""
        return f"{goal.sign} {shown(goal.limit, row.unit)} {'✓' if goal.is_met(result) else '✗'}"

    return (
        row.title.format(**attrs.asdict(sizes)),
        f"**{shown(result, row.unit)}**",
        verdict(row.must),
        verdict(row.aim),
        " and ".join(figure.median(results) for figure in row.figures) if row.against else "",
        f"{shown(min(rounds))} to {shown(max(rounds))}" if rounds[1:] else "",
        str(len(rounds)),
    )


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return model[1] if model else platform.machine()
