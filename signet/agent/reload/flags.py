"""Parses the --reload-* flags, and checks that together they name one target."""

import re
import shlex
from signal import Signals

from signet.errors import SettingError

_HTTP = ("--reload-address", "--reload-token-file")
_RECIPIENTS = ("--reload-pid-file", "--reload-process")
_SHELL_OPERATORS = {"&&", "||", "|", ";", "&", "<", ">", ">>"}


def check(given: set[str]) -> None:
    """`given` holds the flags that are set, by name or by variable, to something but `none`."""
    kinds = (_HTTP, ("--reload-signal", *_RECIPIENTS), ("--reload-command",))
    chosen = [flags[0] for kind in kinds if (flags := [flag for flag in kind if flag in given])]
    recipients = [flag for flag in _RECIPIENTS if flag in given]
    for rivals in (chosen, recipients):
        if len(rivals) > 1:
            raise SettingError(
                f"{rivals[0]} and {rivals[1]} conflict, since an agent has one reload target;"
                " drop one of them, or its variable"
            )
    if recipients and "--reload-signal" not in given:
        raise SettingError(f"{recipients[0]} needs a signal to send; add --reload-signal SIGHUP")
    if "--reload-signal" in given and not recipients:
        raise SettingError(f"--reload-signal needs a process; add {' or '.join(_RECIPIENTS)}")


def signal_from(text: str) -> Signals:
    """As kill(1) takes it: SIGHUP, HUP, hup or 1."""
    numbered = {str(number.value): number for number in Signals}
    number = numbered.get(text) or Signals.__members__.get(f"SIG{text.upper().removeprefix('SIG')}")
    if not number:
        raise SettingError("no such signal; give a name such as SIGHUP or SIGUSR2")
    if number in (Signals.SIGKILL, Signals.SIGSTOP):
        raise SettingError(f"no program can handle {number.name}; most reload on SIGHUP")
    return number


def process_name(text: str) -> str:
    if not text or "/" in text or not text.isprintable():
        raise SettingError("give the name that `ps -o comm` shows, such as nginx, with no path")
    return text


def command_from(text: str) -> tuple[str, ...]:
    """Words and quotes as in a shell, and nothing else of one. No error repeats the arguments."""
    try:
        words = shlex.split(text)
    except ValueError:
        raise SettingError("a quote or a backslash is left open; close it") from None
    if not words or not words[0] or "\0" in text:
        raise SettingError("give a program and its arguments, such as 'nginx -s reload'")
    if re.match(r"\w+=", words[0]):
        raise SettingError("setting a variable needs a shell, and none is used; put env before it")
    if operators := _SHELL_OPERATORS.intersection(words, text.split()):  # Only if not quoted.
        raise SettingError(f"{min(operators)} needs a shell, and none is used; write sh -c '...'")
    return tuple(words)
