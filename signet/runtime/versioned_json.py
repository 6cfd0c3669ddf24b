"""Stored JSON that carries the number of its format, read into frozen types."""

import json
from typing import TypeVar

import cattrs

from signet.errors import DamagedError, SignetError

T = TypeVar("T")


def load(
    text: str, kind: type[T], converter: cattrs.Converter, newest: int, *, remedy: str, newer: str
) -> T:
    """A document with no number is of format 1. The two texts say what to do about each fault."""
    try:
        document = {"format": 1, **json.loads(text)}
        if document["format"] <= newest:
            return converter.structure(document, kind)
    except (cattrs.BaseValidationError, ValueError, TypeError, RecursionError):
        raise DamagedError(f"it is damaged; {remedy}") from None
    raise SignetError(f"a newer Signet wrote it; {newer}")


def dump(value: object, converter: cattrs.Converter, number: int, indent: int | None = None) -> str:
    return json.dumps({"format": number} | converter.unstructure(value), indent=indent)
