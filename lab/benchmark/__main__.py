"""The benchmark's command line. Progress goes to standard error, and the report to output."""

import compileall
import statistics
from importlib.util import find_spec
from pathlib import Path

import click

from lab import CHECKOUT, softhsm
from lab.benchmark import chart, report, rounds
from lab.benchmark.bench import Bench, Sizes
from lab.benchmark.measures import CHARTED, MEASURES
from lab.control_plane import POD_CERTIFICATE_FLAGS, ControlPlane
from lab.interruption import clean_exit

_POSITIVE = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.option("--only", metavar="NAME,...", help=f"Some of: {', '.join(MEASURES)}.")
@click.option("--rounds", "count", type=_POSITIVE, default=5, help="How often each trial runs.")
@click.option("--long-rounds", type=_POSITIVE, default=1, help="The same, for the slow trials.")
@click.option(
    "--scale", type=click.FloatRange(0, min_open=True), default=1, help="Multiplies every size."
)
@click.option(
    "--chart",
    "chart_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the rates of the backlogs here, as SVG.",
)
def main(
    only: str | None, count: int, long_rounds: int, scale: float, chart_file: Path | None
) -> None:
    """Measure Signet beside kube-controller-manager's signer, and print a Markdown table."""
    rows = [row for name in chosen(only) for row in MEASURES[name]]
    trials = list(dict.fromkeys(figure.trial for row in rows for figure in row.figures))
    charted = [(label, rate, ours) for label, rate, ours in CHARTED if rate.trial in trials]
    if chart_file and not (charted and chart_file.parent.is_dir()):
        raise click.UsageError("--chart needs a measure of a backlog, and a directory that exists")

    sizes = Sizes().scaled(scale)
    compileall.compile_dir(CHECKOUT / "signet", quiet=1)  # As pip does when it installs.
    with clean_exit(), ControlPlane(flags=POD_CERTIFICATE_FLAGS, fsync=True) as plane:
        bench = Bench(plane, sizes)
        results = rounds.run(bench, trials, count, long_rounds)
        parts = (report.table(rows, results, sizes), report.setting(bench), report.method(sizes))
    click.echo("\n\n".join(parts))

    if chart_file:
        bars = [
            chart.Bar(label, statistics.median(rate.rounds(results)), ours)
            for label, rate, ours in charted
        ]
        title = f"Certificates per second, from a backlog of {sizes.backlog:,}"
        chart_file.write_text(chart.draw(title, bars))


def chosen(only: str | None) -> list[str]:
    names = list(dict.fromkeys(only.split(",") if only else MEASURES))
    if unknown := [name for name in names if name not in MEASURES]:
        raise click.UsageError(f"no measure is named {unknown[0]!r}; use {', '.join(MEASURES)}")
    if "hsm" in names and not (softhsm.module() and find_spec("pkcs11")):
        click.echo("The HSM is not measured: that needs SoftHSM 2 and python-pkcs11.\n")
        names.remove("hsm")
    return names


main(prog_name="scripts/benchmark")
