"""YAML and JSON, read as kubectl reads them."""

from typing import Any

import yaml
from yaml.composer import Composer

UNREADABLE = (yaml.YAMLError, AttributeError, LookupError, ValueError, RecursionError)

_TAG = "tag:yaml.org,2002:"


class _Loader(Composer, yaml.CSafeLoader):
    """Parses with libyaml, of which Go's parser is a port. PyYAML's own refuses some tabs.

    The tree is built in Python, since deep nesting would overflow the C stack.
    """

    def __init__(self, text: bytes) -> None:
        yaml.CSafeLoader.__init__(self, text)
        Composer.__init__(self)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """To Go, a date, a lone `=` and a base-60 number such as `1:30` are all strings."""
        tag: str = super().resolve(kind, value, implicit)
        is_string = tag in (f"{_TAG}timestamp", f"{_TAG}value") or ":" in (value or "")
        return f"{_TAG}str" if is_string else tag


def first_document(text: bytes) -> Any:
    """Raises one of `UNREADABLE`, whose message may quote a token."""
    return next(yaml.load_all(text, _Loader), None)
