"""Liveness and readiness, for kubelet."""

from collections.abc import Callable

import trio

from signet.http.server import NOT_FOUND, Request, Response, Server
from signet.runtime.address import Address


async def serve_probes(
    address: Address,
    find_problems: Callable[[], list[str]],
    task_status: trio.TaskStatus[Address] = trio.TASK_STATUS_IGNORED,
) -> None:
    """/healthz always answers 200. /readyz answers 503, with the problems, while there are any."""

    async def answer(request: Request) -> Response:
        if request.path not in ("/healthz", "/readyz") or request.method not in ("GET", "HEAD"):
            return NOT_FOUND
        if request.path == "/readyz" and (problems := find_problems()):
            return Response(503, "".join(f"{problem}\n" for problem in problems).encode())
        return Response(200, b"ok\n")

    await Server(answer).serve(address, "probes", task_status)
