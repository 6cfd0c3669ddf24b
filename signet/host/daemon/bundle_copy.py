"""Keeps a host's copy of the trust bundle equal to the one that the issuer publishes."""

from contextlib import suppress
from pathlib import Path

import trio

from signet.errors import SignetError
from signet.host import bundle
from signet.host.daemon import polling
from signet.kube.client import Api
from signet.runtime import files
from signet.runtime.error_log import ThrottledErrorLog


async def keep_current(
    api: Api,
    namespace: str,
    path: Path,
    errors: ThrottledErrorLog,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Has started once the copy is usable: all its roots may have expired with the host off."""

    async def update() -> None:
        if (roots := await bundle.published(api, namespace)) != _usable_copy(path):
            await trio.to_thread.run_sync(files.replace, path, roots, 0o644)

    async def update_if_unusable() -> None:
        if not _usable_copy(path):
            await update()

    await polling.until_success(update_if_unusable, errors)
    task_status.started()
    await polling.forever(update, errors)


def _usable_copy(path: Path) -> bytes | None:
    with suppress(SignetError):
        return bundle.usable_roots(files.read(path))
    return None
