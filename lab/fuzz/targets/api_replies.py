"""Lists and watches, as far as the request parsers. A NUL parts one reply from the next."""

import json
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

import trio
from trio.testing import MockClock

from lab.fuzz.target import Rejected, Target, in_pieces, rejecting
from signet.kube.client import Api, ApiError, tolerating
from signet.kube.cluster import Cluster, Credentials, server_url
from signet.kube.csr import SigningRequest
from signet.kube.informer import WATCH_SECONDS, Informer
from signet.kube.pod_request import PodRequest, verdict_of
from signet.kube.resources import SIGNING_REQUESTS, Json

Step = Callable[[Informer[object]], Coroutine[Any, Any, str]]


def listing(data: bytes) -> None:
    _however_it_arrives(data, Informer._list)


def watching(data: bytes) -> None:
    _however_it_arrives(data, lambda view: view._watch("1"))


def _however_it_arrives(data: bytes, step: Step) -> None:
    replies = data.split(b"\0")
    whole = _outcome([[reply] if reply else [] for reply in replies], step)
    assert _outcome([in_pieces(reply) for reply in replies], step) == whole
    if whole is None:
        raise Rejected


def _outcome(replies: list[list[bytes]], step: Step) -> str | None:
    """As text, since NaN is not equal to itself."""
    api = _Replay(replies)
    view = Informer(api, SIGNING_REQUESTS, "", _request, lambda _: None)
    with suppress(Rejected), rejecting(ApiError):
        with tolerating(410):  # An event like any other, though it ends the watch.
            return repr((trio.run(step, view, clock=api.trio_clock), view.items))
        return repr(view.items)
    return None


def _request(item: Json) -> object:
    if "podUID" in item["spec"]:
        return PodRequest.from_json(item), verdict_of(item)
    return (csr := SigningRequest.from_json(item)), csr.why_refused()


class _Replay(Api):
    """Answers from memory, and never connects."""

    def __init__(self, replies: list[list[bytes]]) -> None:
        super().__init__(_NOWHERE)
        self.trio_clock = MockClock()
        self._replies = iter(replies)

    @asynccontextmanager
    async def stream(self, path: str, **query: str | int) -> AsyncIterator[AsyncIterator[bytes]]:
        async def chunks() -> AsyncIterator[bytes]:
            for chunk in next(self._replies, []):
                yield chunk

        yield chunks()
        self.trio_clock.jump(min(WATCH_SECONDS))  # A watch that ends early is a fault.


async def _no_credentials() -> Credentials:
    return Credentials()


def _item(uid: str, **spec: object) -> Json:
    return {
        "metadata": {"name": "é", "namespace": "shop", "uid": uid, "resourceVersion": "2"},
        "spec": {"signerName": "example.com/signet"} | spec,
        "status": {"conditions": [{"type": "Denied", "reason": "Usages", "message": "no"}]},
    }


def _json(**fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode() + b"\n"


_NOWHERE = Cluster(server_url("api.invalid"), _no_credentials)
_CSR = _item("a", request="AAAA", username="web", usages=["client auth"], extra={})
_POD = _item("b", podUID="u", podName="p", serviceAccountName="web", stubPKCS10Request="AAAA")
_VERSION = {"resourceVersion": "3"}

API_REPLY: Target = {
    listing: [
        _json(metadata=_VERSION, items=[_CSR, _POD]),
        _json(items=[_CSR], size=12, metadata=_VERSION),
        _json(metadata=_VERSION | {"continue": "more"}, items=[_CSR])
        + b"\0"
        + _json(metadata=_VERSION, items=None),
    ],
    watching: [
        _json(type="ADDED", object=_CSR) + _json(type="DELETED", object=_CSR),
        _json(type="MODIFIED", object=_POD) + _json(type="BOOKMARK", object={"metadata": _VERSION}),
        _json(type="ERROR", object={"code": 410, "message": "too old"}),
    ],
}
