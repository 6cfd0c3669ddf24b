"""How a claimed host follows a ConfigMap. It has only `get`, so it polls and cannot watch."""

import random
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

from signet.errors import SignetError
from signet.kube.client import ApiError
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import reconcile_forever, retry_forever

POLL_SECONDS = 5.0
# `ApiError` has advice of its own, but that is written for pods.
_REMEDIES = {
    401: "if it was revoked, run `signet host reset` and enrol the host again",
    403: "`signet host list`, with your kubeconfig, shows the command that grants what it lacks",
}

Update = Callable[[], Awaitable[None]]


async def until_success(update: Update, errors: ThrottledErrorLog) -> None:
    await retry_forever(partial(_attempt, update), errors, _NoBackoff())


async def forever(update: Update, errors: ThrottledErrorLog) -> NoReturn:
    await reconcile_forever(partial(_attempt, update), errors, policy=_NoBackoff())


class _NoBackoff:
    """After a failure, the next poll comes at its usual time."""

    def delay_after(self, error: SignetError) -> float:
        return _gap()

    def reset(self) -> None:
        """There is no state to reset."""


async def _attempt(update: Update) -> float:
    try:
        await update()
    except ApiError as error:
        if remedy := _REMEDIES.get(error.status):
            cause = f"the API server answered {error.status} to this host's token"
            raise SignetError(f"{cause}; {remedy}") from error
        raise
    return _gap()


def _gap() -> float:
    return POLL_SECONDS * random.uniform(0.8, 1)
