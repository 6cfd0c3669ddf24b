"""Stored JSON that carries the number of its format, read into frozen types."""

import json
from typing import TypeVar

import cattrs

from signet.errors import DamagedError, SignetError

T = TypeVar("T")


def load(
    text: str, kind: type[T], converter: cattrs.Converter, newest: int, *, remedy: str, newer: str
) -> T:
    """No number means format 1. `remedy` is for a damaged document, `newer` for a later format."""
    try:
        document = {"format": 1, **json.loads(text)}
        if document.pop("format") <= newest:
            return converter.structure(document, kind)
    except (cattrs.BaseValidationError, ValueError, TypeError, RecursionError):
        raise DamagedError(f"it is damaged; {remedy}") from None
    raise SignetError(f"a newer Signet wrote it; {newer}")


def dump(value: object, converter: cattrs.Converter, number: int, indent: int | None = None) -> str:
    return json.dumps({"format": number} | converter.unstructure(value), indent=indent)
