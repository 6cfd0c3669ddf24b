"""How a command that an operator types asks the cluster."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from signet.kube import cluster
from signet.kube.api import Api
from signet.runtime import lifecycle

T = TypeVar("T")


def in_cluster(kubeconfig: Path | None, action: Callable[[Api], Awaitable[T]]) -> T:
    async def act() -> T:
        async with Api(cluster.find(kubeconfig)) as api:
            return await action(api)

    return lifecycle.run(act)
