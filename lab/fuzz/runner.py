"""One target under atheris, in a process of its own: libFuzzer exits when it has done.

Usage: python -m lab.fuzz.runner TARGET [libFuzzer's arguments, or a saved input to try again]
"""

import random
import re
import sys

import atheris

# The libraries that are written in Python, and take input apart for us, guide the search too.
with atheris.instrument_imports(
    include=["signet", "h11", "h2", "hpack", "hyperframe", "httpx", "tomllib"]
):
    from lab.fuzz.target import feed
    from lab.fuzz.targets import TARGETS

_VALUE = re.compile(rb'[:=] ("[^"]*"|[\w.+-]+)')
_AWKWARD = rb"""
    null true [] {} [[]] 0 -1 0.5 1e999 NaN 99999999999999 "" "\n" "\u0000" "\ud800"
    "0001-01-01T00:00:00+23:00" "9999-12-31T23:59:59-23:00" "2030-01-01"
""".split()


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """JSON is read in C, where coverage shows no way to a value of another type: so swap one."""
    chance = random.Random(seed)
    if chance.random() < 0.25 and (values := list(_VALUE.finditer(data))):
        start, end = chance.choice(values).span(1)
        return (data[:start] + chance.choice(_AWKWARD) + data[end:])[:max_size]
    return bytes(atheris.Mutate(data, max_size))


target = TARGETS[sys.argv.pop(1)]
atheris.Setup(sys.argv, lambda data: feed(target, data), custom_mutator=mutate)
atheris.Fuzz()
