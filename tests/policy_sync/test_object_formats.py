"""SHA-1 and SHA-256, on either side."""

import shutil

import pytest

from lab.git_repository import Repository
from signet.policy.state import State


@pytest.mark.parametrize("version", [0, 2])
@pytest.mark.parametrize("default", ["sha1", "sha256"])
@pytest.mark.parametrize("served", ["sha1", "sha256"])
async def test_any_git_follows_any_server(
    over_https, https, repository, ops, wrap, served, default, version
):
    shutil.rmtree(repository.path)
    commit = Repository(repository.path, served).release("release-1", ops, "shop:web")
    https.protocol_version = version
    wrap("git", f"export GIT_DEFAULT_HASH={default}")
    sync = over_https()

    assert await sync.look() == ["shop:web"]
    assert State.from_json(sync.state.to_json()).baseline == commit


async def test_a_repository_that_is_converted_is_followed_after_a_reset(reader, repository, ops):
    repository.release("release-1", ops, "shop:web")
    sync = reader()
    await sync.look()
    shutil.rmtree(repository.path)
    converted = Repository(repository.path, "sha256").release("release-1", ops, "shop:db")

    assert "does not descend" in await sync.refusal()
    sync.state = sync.state.reset_to(converted)
    assert await sync.look() == ["shop:db"]
