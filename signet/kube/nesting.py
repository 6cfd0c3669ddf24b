"""Parses JSON that a tenant has nested too deeply for the json module.

The API server stores `managedFields` as it is sent, up to 10,000 levels deep. One such object must
not fail a whole list or watch. Nothing that Signet reads lies that deep, so it is left out.
"""

import json
import re
from typing import Any

MAX_DEPTH = 100

# A string, even one that is cut short, or a bracket.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|(?P<opens>[\[{])|(?P<closes>[\]}])', re.DOTALL)


def loads(data: bytes | bytearray) -> Any:
    try:
        return json.loads(data)
    except RecursionError:
        return json.loads(pruned(data.decode())[0])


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
