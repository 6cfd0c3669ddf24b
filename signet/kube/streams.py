"""Taking a long reply apart as it arrives, so that only one object at a time is in memory."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from signet.kube.resources import Json

# etcd stores 1.5 MiB, and JSON's escapes can make that six times more.
MAX_OBJECT_BYTES = 16 * 2**20


class Lines:
    """Splits at LF alone: the server sends U+0085 raw, which text functions take for a newline."""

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
    """The items of a list. The API server writes them last, after the list's own metadata."""

    _START = re.compile(r'"items"\s*:\s*(\[|null)')
    _BETWEEN = re.compile(r"[\s,]*")
    _END = re.compile(r"\]?\s*\}\s*")

    def __init__(self) -> None:
        self._unread = ""
        self._wanted = 0
        self._metadata: Json | None = None

    def feed(self, chunk: bytes) -> list[Json]:
        """An empty chunk ends the reply."""
        # One character a byte: a single emoji would make UTF-8 text take four times the memory.
        self._unread += chunk.decode("latin-1")
        if chunk and len(self._unread) < self._wanted:
            return []
        items = list(self._take())
        check_size(len(self._unread))
        self._wanted = 2 * len(self._unread)  # Or a large item would be parsed again and again.
        return items

    def metadata(self) -> Json:
        """Raises unless the whole list has come."""
        if self._metadata is None or not self._END.fullmatch(self._unread):
            raise ValueError("not a whole list")
        return self._metadata

    def _take(self) -> Iterator[Json]:
        text, at = self._unread, 0
        if self._metadata is None:
            if not (start := self._START.search(text)):
                return
            head = text[: start.start()].encode("latin-1")
            self._metadata = dict(json.loads(head + b'"items": []}')["metadata"])
            at = start.end()
        with suppress(json.JSONDecodeError):  # The rest of this item is still to come.
            while between := self._BETWEEN.match(text, at):
                item, end = json.JSONDecoder().raw_decode(text, at := between.end())
                source, at = text[at:end], end
                yield item if source.isascii() else json.loads(source.encode("latin-1"))
        self._unread = text[at:]


def check_size(size: int) -> None:
    if size > MAX_OBJECT_BYTES:
        raise ValueError("an object is larger than 16 MiB")
