"""Runs an operator's command against the API server."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from signet.kube import cluster
from signet.kube.client import KUBECTL_RETRIES, Api
from signet.runtime import lifecycle

T = TypeVar("T")
_CLUSTER = "signet.cluster"


def in_cluster(kubeconfig: cluster.Selection, action: Callable[[Api], Awaitable[T]]) -> T:
    # Found once for each command: one that asks twice must neither need a second login, nor
    # follow a `kubectl config use-context` that came while it waited for a "yes".
    kept = click.get_current_context().meta
    if _CLUSTER not in kept:
        kept[_CLUSTER] = cluster.find(kubeconfig, for_operator=True)

    async def act() -> T:
        async with Api(kept[_CLUSTER], KUBECTL_RETRIES) as api:
            return await action(api)

    return lifecycle.run(act)
