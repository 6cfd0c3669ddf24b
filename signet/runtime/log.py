"""The log, on standard error: JSON lines, or aligned text on a terminal.

It uses no logging library: structlog cost each agent 2.6 MiB and 14 ms at start, mostly by
importing asyncio.
"""

import json
import os
from contextlib import suppress

from signet.runtime import clock

_STANDARD_ERROR = 2
_json = json.JSONEncoder(default=str).encode


def info(event: str, **fields: object) -> None:
    write("info", event, fields)


def warning(event: str, **fields: object) -> None:
    write("warning", event, fields)


def write(level: str, event: str, fields: dict[str, object]) -> None:
    """In both forms values are JSON, so that untrusted text cannot forge a line."""
    moment = clock.timestamp(clock.now(), "microseconds")
    if os.isatty(_STANDARD_ERROR):
        details = (f"{name}={_json(value)}" for name, value in fields.items())
        line = " ".join((moment, f"{level:7}", f"{event:24}", *details))
    else:
        line = _json({"timestamp": moment, "level": level, "event": event} | fields)
    with suppress(OSError):  # A log that cannot be written, on a full disk say, stops nothing.
        os.write(_STANDARD_ERROR, f"{line}\n".encode())
