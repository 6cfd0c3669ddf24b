"""The fuzzer's command line."""

import re
import shutil
import subprocess
import sys
import tempfile
from itertools import chain
from pathlib import Path

import click

from lab.fuzz.targets import TARGETS

_HANG_SECONDS = 10


@click.command(context_settings={"show_default": True}, epilog=f"Targets: {', '.join(TARGETS)}.")
@click.argument("names", metavar="[TARGET]...", nargs=-1, type=click.Choice(list(TARGETS)))
@click.option("--seconds", type=click.IntRange(min=1), default=180, help="For each target.")
def main(names: tuple[str, ...], seconds: int) -> None:
    """Fuzz the named parsers, or all of them. The exit status is 1 if anything is found."""
    passed = [fuzz(name, seconds) for name in names or TARGETS]
    sys.exit(0 if all(passed) else 1)


def fuzz(name: str, seconds: int) -> bool:
    directory = Path(tempfile.mkdtemp(prefix=f"signet-fuzz-{name}-"))
    corpus, log, finding = directory / "corpus", directory / "log", directory / "input"
    corpus.mkdir()
    for number, seed in enumerate(chain(*TARGETS[name].values())):
        (corpus / str(number)).write_bytes(seed)

    command = [sys.executable, "-m", "lab.fuzz.runner", name, str(corpus)]
    command += [f"-max_total_time={seconds}", f"-timeout={_HANG_SECONDS}"]
    command += [f"-exact_artifact_path={finding}", "-print_final_stats=1"]
    with log.open("wb") as output:
        passed = subprocess.run(command, stdout=output, stderr=output).returncode == 0

    text = log.read_text(errors="replace")
    runs, edges = _last(r"executed_units: (\d+)", text), _last(r" cov: (\d+)", text)
    verdict = f"FOUND {finding}; see {log}" if finding.exists() else f"FAILED; see {log}"
    click.echo(f"{name:16} {runs:>10,} executions {edges:>5} edges  {'ok' if passed else verdict}")
    if passed:
        shutil.rmtree(directory)
    return passed


def _last(pattern: str, text: str) -> int:
    return int([0, *re.findall(pattern, text)][-1])


main(prog_name="scripts/fuzz")
