"""Runs `signet` with a wall clock that is off by as many seconds as a file says at that moment.

The arguments are that file, and then those of `signet`.
"""

import sys
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from signet import cli
from signet.runtime import clock


def step(offset_file: Path, offset: timedelta) -> None:
    draft = offset_file.with_suffix(".new")  # The reader must never find the file empty.
    draft.write_text(str(offset.total_seconds()))
    draft.replace(offset_file)


def main(offset_file: str, *arguments: str) -> None:
    def now(zone: tzinfo) -> datetime:
        return datetime.now(zone) + timedelta(seconds=float(Path(offset_file).read_text()))

    with patch.object(clock, "datetime", SimpleNamespace(now=now)):
        cli.main(list(arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
