"""Reads JSON and TOML strictly into frozen types. No error quotes a value: it may be a token."""

import json
from typing import Any, TypeVar

import cattrs

from signet.errors import SettingError, SignetError, printable

T = TypeVar("T")

MAX_BYTES = 128 * 1024
_KINDS = {str: "text in quotes", int: "a whole number without quotes", bool: "true or false"}


def _exactly(value: object, kind: type) -> object:
    """By default cattrs coerces: it would turn any value into a string."""
    if type(value) is not kind:
        raise SettingError(f"must be {_KINDS[kind]}")
    return value


CONVERTER = cattrs.Converter(forbid_extra_keys=True)
for _kind in _KINDS:
    CONVERTER.register_structure_hook(_kind, _exactly)


def plain(value: object) -> Any:
    return CONVERTER.unstructure(value)


def to_json(value: object) -> bytes:
    return json.dumps(plain(value)).encode()


def json_object(text: bytes) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise SettingError("is not a JSON object")
    return document


def structure(document: dict[str, Any], kind: type[T]) -> T:
    try:
        return CONVERTER.structure(document, kind)
    except cattrs.BaseValidationError as error:
        faults = cattrs.transform_error(error, format_exception=_explain)
        raise SettingError("; ".join(map(_field_first, faults[:3]))) from None


def _explain(error: BaseException, _kind: object) -> str:
    if isinstance(error, SignetError):
        return str(error)
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        unknown = printable(", ".join(sorted(map(str, error.extra_fields))), 80)
        return f"{unknown} is not a known key, so remove or correct it"
    return "is missing, so add it" if isinstance(error, KeyError) else "has the wrong form"


def _field_first(fault: str) -> str:
    """Turns cattrs's `what is wrong @ $.field` into `field what is wrong`."""
    what, _, field = fault.rpartition(" @ $")
    return f"{field.removeprefix('.')} {what}".lstrip()
