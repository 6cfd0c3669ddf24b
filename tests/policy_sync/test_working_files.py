"""The clone and the files beside it: when they are kept, made again and removed."""

import shutil
import tempfile
from contextlib import suppress

import pytest

from signet.errors import SignetError
from tests.policy.support import DENIED, in_force
from tests.policy_sync.support import failure
from tests.support import answer_to, submit, verdicts


@pytest.fixture
def tmpdir(tmp_path, monkeypatch):
    """The sync's TMPDIR."""
    (path := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return path


def remove(directory, pattern):
    paths = list(directory.glob(pattern))
    assert paths
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize(
    "pattern",
    [
        "signers",
        "revoked",
        "*",
        "clone.git/HEAD",
        "clone.git/refs",
        "clone.git/objects/pack/*",
        "clone.git/objects/pack/*.idx",
    ],
)
async def test_a_removed_file_is_made_again(reader, repository, ops, stranger, settings, pattern):
    settings["signers"].write_text(ops.signer_line() + stranger.signer_line())
    repository.release("release-1", ops, "shop:web")
    sync = reader()
    await sync.look()
    remove(sync.runner.directory, pattern)
    repository.release("release-2", stranger)

    with suppress(SignetError):  # One pass may go into finding the damage.
        await sync.look()

    assert await sync.look() == []


async def test_a_removal_takes_effect_after_the_whole_directory_went(
    site, installation, release, tmpdir
):
    release(1, "web")
    async with installation() as running:
        [directory] = tmpdir.iterdir()
        shutil.rmtree(directory.rename(tmpdir.with_name("trash")), ignore_errors=True)
        await in_force(running, release(2))
        assert verdicts(await answer_to(site, submit(site))) == DENIED
    assert list(tmpdir.iterdir()) == []


async def test_a_directory_that_took_our_name_is_not_used(reader, repository, ops):
    repository.release("release-1", ops, "shop:web")
    sync = reader()
    shutil.rmtree(taken := sync.runner.directory)
    taken.mkdir()
    assert await sync.look() == ["shop:web"]
    assert list(taken.iterdir()) == []


async def test_one_503_does_not_discard_the_clone(over_https, https, repository, ops):
    repository.release("release-1", ops, "shop:web")
    sync = over_https()
    await sync.look()
    packs = set(sync.runner.directory.glob("clone.git/objects/pack/*"))
    https.fixed_reply = (503, {}, b"")

    assert "503" in await failure(sync)

    assert set(sync.runner.directory.glob("clone.git/objects/pack/*")) == packs != set()


async def test_what_a_killed_fetch_left_stops_no_later_one(reader, repository, ops):
    repository.release("release-1", ops, "shop:web")
    sync = reader()
    await sync.look()
    clone = sync.runner.directory / "clone.git"
    (clone / "refs/heads/followed.lock").touch()
    (clone / "objects/pack/tmp_pack_abc123").write_bytes(b"PACK")
    repository.release("release-2", ops)

    assert "cannot fetch" in await failure(sync)

    assert await sync.look() == []
    assert list(clone.glob("objects/pack/tmp_*")) == []


@pytest.mark.e2e
def test_a_killed_syncs_clone_is_removed_and_a_living_ones_is_not(site, release, settings, tmpdir):
    def start():
        before = set(tmpdir.iterdir())
        flags = (f"--policy-{name}={value}" for name, value in settings.items())
        process = site.start_sync(*flags)
        [directory] = set(tmpdir.iterdir()) - before
        return process, directory

    release(1, "web")
    (other := tmpdir / "signet-clone-of-my-own").mkdir()
    (other / "notes").touch()
    (_, living), (killed, _) = start(), start()
    killed.popen.kill()
    killed.popen.wait()

    _, restarted = start()

    assert set(tmpdir.iterdir()) == {other, living, restarted}
