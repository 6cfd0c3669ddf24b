"""The bundle that the issuer publishes, and a host's copy of it."""

import random
from contextlib import suppress
from pathlib import Path

import trio

from signet.errors import SignetError, about
from signet.kube.client import Api, ApiError
from signet.kube.resources import CONFIG_MAPS
from signet.pki import pem
from signet.pki.bundle import BUNDLE_KEY, BUNDLE_NAME, Bundle
from signet.runtime import clock, files
from signet.runtime.error_log import ThrottledErrorLog

# A host has only `get`, so it polls.
POLL_SECONDS = 5.0
_REMEDIES = {
    401: "if it was revoked, run `signet host reset` and enrol the host again",
    403: "`signet host list`, with your kubeconfig, shows the command that grants what it lacks",
}


async def published(api: Api, namespace: str) -> bytes:
    """The roots as PEM, of which at least one is valid now."""
    item = await api.find(CONFIG_MAPS.within(namespace).path(BUNDLE_NAME))
    with about(f"ConfigMap {namespace}/{BUNDLE_NAME}"):
        if not item:
            raise SignetError(
                f"not found; run the issuer with --publish-bundle {BUNDLE_NAME}, and enrol with"
                " --state-namespace set to its namespace"
            )
        return _usable(item.get("data", {}).get(BUNDLE_KEY, "").encode())


async def keep_copy(
    api: Api,
    namespace: str,
    path: Path,
    error_log: ThrottledErrorLog,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Has started once the copy is usable: its roots may all have expired while we were off."""

    async def refresh() -> bool:
        try:
            if (roots := await published(api, namespace)) != _copy_in(path):
                await trio.to_thread.run_sync(files.replace, path, roots, 0o644)
        except SignetError as error:
            error_log.report(with_remedy(error))
            return False
        error_log.clear()
        return True

    while not (_copy_in(path) or await refresh()):
        await pause()
    task_status.started()
    while True:
        await refresh()
        await pause()


async def pause() -> None:
    await trio.sleep(POLL_SECONDS * random.uniform(0.8, 1))


def with_remedy(error: SignetError) -> str:
    """The advice that comes with a refusal by the API server is for pods, not for a host."""
    if isinstance(error, ApiError) and (remedy := _REMEDIES.get(error.status)):
        return f"the API server answered {error.status} to this host's token; {remedy}"
    return str(error)


def _copy_in(path: Path) -> bytes | None:
    with suppress(SignetError):
        return _usable(files.read(path))
    return None


def _usable(text: bytes) -> bytes:
    bundle = Bundle.parse(text)
    bundle.check_dates(clock.now())
    return pem.of_certificates(bundle.roots)
