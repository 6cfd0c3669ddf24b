"""Parses objects whose `managedFields` a tenant has made hard for the json module.

The API server stores that field even if it is nested 10,000 deep, or has bytes that are not UTF-8.
One such object must not fail a whole list or watch. Signet reads nothing there, so what cannot be
parsed is replaced.
"""

import json
import re
from typing import Any

MAX_DEPTH = 100

# A string, even one that is cut short, or a bracket.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|(?P<opens>[\[{])|(?P<closes>[\]}])', re.DOTALL)


def loads(data: bytes | bytearray) -> Any:
    text = data.decode(errors="replace")
    try:
        return json.loads(text)
    except RecursionError:
        return json.loads(pruned(text)[0])


def pruned(text: str, start: int = 0) -> tuple[str, int]:
    """The object or array at `start`, with null for whatever is too deep; and where it ends."""
    kept, copy_from, depth = [], start, 0
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "opens":
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += [text[copy_from : token.start()], "null"]
        elif token.lastgroup == "closes":
            depth -= 1
            if depth == MAX_DEPTH:
                copy_from = token.end()
            elif depth == 0:
                return "".join(kept) + text[copy_from : token.end()], token.end()
    raise json.JSONDecodeError("a bracket is not closed", "", 0)
