"""Taking a long reply apart as it arrives, so that only one object at a time is in memory."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from signet.kube import nesting
from signet.kube.resources import Json

# etcd stores 1.5 MiB, and JSON's escapes can make that six times more.
MAX_OBJECT_BYTES = 16 * 2**20

_OPENING = re.compile(r"\s*\{\s*")
_COLON = re.compile(r"\s*:\s*")
_COMMA = re.compile(r"\s*,\s*")
_END_OF_FIELD = re.compile(r"\s*[,}]")
_BEFORE_ITEM = re.compile(r"[\s,]*")
_END_OF_ITEMS = re.compile(r"\s*\]")
_CLOSING = re.compile(r"\s*\}\s*")
_decode = json.JSONDecoder().raw_decode


class Lines:
    """Splits a watch into events, at LF alone: `str.splitlines` would also split at U+0085."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._unfinished += chunk
        check_size(len(self._unfinished))
        if b"\n" not in chunk:
            return []
        *lines, self._unfinished = self._unfinished.split(b"\n")
        return [bytes(line) for line in lines if line]


class ListItems:
    """Gives each item of a list as it arrives, whatever the order and spacing of the list's fields.

    The json module parses each name and value. Only the punctuation between them is read here.
    """

    def __init__(self) -> None:
        self._unread = ""
        self._wanted = 0
        self._fields: Json = {}  # The list's own `metadata`, and `items` without its content.
        self._before_field = _OPENING
        self._is_in_items = False

    def feed(self, chunk: bytes) -> list[Json]:
        """An empty chunk ends the reply."""
        # latin-1 takes one byte a character. Decoded as UTF-8, one emoji would make all take four.
        self._unread += chunk.decode("latin-1")
        if chunk and len(self._unread) < self._wanted:
            return []
        items = list(self._take())
        check_size(len(self._unread))
        self._wanted = 2 * len(self._unread)  # Or a large item would be parsed again and again.
        return items

    def metadata(self) -> Json:
        """Raises unless the whole list has come."""
        has_items = self._fields.get("items", "absent") in (None, [])
        if self._is_in_items or not has_items or not _CLOSING.fullmatch(self._unread):
            raise ValueError("not a whole list")
        return dict(self._fields["metadata"])

    def _take(self) -> Iterator[Json]:
        text, at = self._unread, 0  # `at` moves only past what has arrived whole.
        with suppress(json.JSONDecodeError):  # The rest is still to come.
            while True:
                if not self._is_in_items:
                    at = self._field(text, at)
                elif end := _END_OF_ITEMS.match(text, at):
                    self._is_in_items, at = False, end.end()
                else:
                    item, at = _value(text, _after(_BEFORE_ITEM, text, at))
                    yield item
        self._unread = text[at:]

    def _field(self, text: str, at: int) -> int:
        """Read one field of the list itself. Of `items`, read only as far as its bracket."""
        name, at = _value(text, _after(self._before_field, text, at))
        at = _after(_COLON, text, at)
        value: Any = []
        if name == "items" and text.startswith("[", at):
            self._is_in_items, at = True, at + 1
        else:
            value, at = _value(text, at)
            _after(_END_OF_FIELD, text, at)  # Or a number may have more digits to come.
        if name in ("metadata", "items"):
            self._fields[name] = value
        self._before_field = _COMMA
        return at


def _after(punctuation: re.Pattern[str], text: str, at: int) -> int:
    if not (found := punctuation.match(text, at)):
        raise json.JSONDecodeError("expected punctuation", "", 0)
    return found.end()


def _value(text: str, at: int) -> tuple[Any, int]:
    """The JSON value at this offset of latin-1 text, read as UTF-8, and where it ends."""
    try:
        value, end = _decode(text, at)
    except RecursionError:
        source, end = nesting.pruned(text, at)
        return nesting.loads(source.encode("latin-1")), end
    source = text[at:end]
    return value if source.isascii() else nesting.loads(source.encode("latin-1")), end


def check_size(size: int) -> None:
    if size > MAX_OBJECT_BYTES:
        raise ValueError("an object is larger than 16 MiB")
