"""`signet inspect`."""

from datetime import timedelta
from pathlib import Path

import click

from signet.cli import _settings
from signet.cli._report import report
from signet.cli._settings import PATH, example, setting
from signet.doctor import inspection
from signet.doctor.finding import span
from signet.errors import SignetError
from signet.runtime import clock


@click.command("inspect", epilog=example("signet inspect /var/run/interlink/identity"))
@click.argument("path", type=PATH)
@setting(
    "--ca-bundle",
    "SIGNET_AGENT_CA_BUNDLE",
    "The roots to check a certificate against.",
    type=PATH,
    show_default="a ca-bundle.pem or bundle.pem beside it, or one level up",
)
@_settings.as_json
def command(path: Path, ca_bundle: Path | None, as_json: bool) -> None:
    """Explain a certificate, bundle, request or directory.

    The directory may be a CA's or a workload's.
    """
    items = inspection.inspect(path, ca_bundle, clock.now())
    problems = [problem for item in items for problem in item.problems]
    facts = [{"kind": item.kind, **item.facts, "problems": item.problems} for item in items]
    report({"ok": not problems, "items": facts}, "\n\n".join(map(_shown, items)), as_json)
    if problems:
        raise SignetError(problems[0])


def _shown(item: inspection.Item) -> str:
    rows = []
    for name, value in item.facts.items():
        if isinstance(value, bool):
            value = "yes" if value else "no"
        elif isinstance(value, int):
            name, value = "time_left", span(timedelta(seconds=value))
        rows.append((name.replace("_", " "), value))
    rows += [("PROBLEM", problem) for problem in item.problems]
    return "\n".join([item.kind, *(f"  {name:12} {value}" for name, value in rows)])
