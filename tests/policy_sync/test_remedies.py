"""Each message's advice is followed to the letter, and must then help."""

import os
import random
import re
import shutil
from contextlib import suppress

import pytest

from lab.git_repository import Key, Repository, policy_text, run
from signet.policy.state import state_config_map
from signet.policy_sync import store
from signet.policy_sync.command_runner import Limits
from tests.policy.support import in_force, problem, state_path, stored_state
from tests.policy_sync.support import failure
from tests.support import admin_api, merge, until


async def follow(sync, repository, ops):
    """Do what a refusal under signed-commit says, short of rewriting the branch."""
    advice = await sync.refusal()
    if reset := re.search(r"`signet policy reset --to (\w+)`", advice):
        sync.state = sync.state.reset_to(advice.split()[1] if reset[1] == "COMMIT" else reset[1])
    if commit := re.search("`git (commit [^`]*)`", advice):
        repository.git(*commit[1].split(), "--message=Reviewed", key=ops)
    return advice


@pytest.fixture
async def on_commits(reader, repository, ops):
    repository.commit("shop:web", "shop:gone", key=ops)
    sync = reader(require="signed-commit")
    await sync.look()
    return sync


async def test_an_unsigned_merge_at_the_tip(on_commits, repository, ops):
    removal = repository.commit("shop:web", key=ops)
    repository.rewind("HEAD^")
    repository.git("merge", "--no-ff", "--no-gpg-sign", "--message=Merge pull request", removal)
    await follow(on_commits, repository, ops)
    assert await on_commits.look() == ["shop:web"]


async def test_several_unsigned_commits_below_a_signed_tip(on_commits, repository, ops):
    repository.commit(), repository.commit(), repository.commit("shop:web", key=ops)
    assert "git commit" not in await follow(on_commits, repository, ops)
    assert await on_commits.look() == ["shop:web"]


@pytest.mark.parametrize("origin", ["first contact", "reset", "revocation"])
async def test_a_tip_that_no_reset_can_help(
    on_commits, reader, repository, settings, ops, stranger, origin
):
    sync = reader(require="signed-commit") if origin == "first contact" else on_commits
    settings["signers"].write_text(ops.signer_line() + stranger.signer_line())
    if origin == "revocation":
        settings["revoked"].write_text(ops.public)
    elif origin == "reset":
        sync.state = sync.state.reset_to(repository.commit_index())
    else:
        repository.commit_index()
    assert "reset" not in await follow(sync, repository, stranger)
    await sync.look()
    assert sync.state.accepted.revision.signer.key == stranger.public


async def test_taking_an_unsigned_commit_off_the_branch(on_commits, repository, ops):
    repository.commit("shop:intruder")
    assert "take it off the branch" in await on_commits.refusal()
    repository.rewind("HEAD^")
    repository.commit("shop:web", key=ops)
    assert await on_commits.look() == ["shop:web"]


async def test_pushing_the_lost_commits_again(on_commits, repository, ops):
    repository.git("commit", "--amend", "--gpg-sign", "--message=Rewritten", key=ops)
    assert "push the lost commits again" in await on_commits.refusal()
    repository.rewind(on_commits.state.baseline)
    await on_commits.look()
    assert not on_commits.state.refused.stands


@pytest.mark.parametrize("mistake", ["a typo", "a tag's ID"])
@pytest.mark.parametrize("origin", ["--policy-baseline", "signet policy reset"])
async def test_a_wrong_baseline_is_corrected_where_it_was_given(
    reader, repository, ops, origin, mistake
):
    def sync_with(baseline):
        if origin == "--policy-baseline":
            return reader(baseline=baseline)
        sync = reader()
        sync.state = sync.state.reset_to(baseline)
        return sync

    commit = repository.release("release-1", ops, "shop:web")
    wrong = "a" * 40 if mistake == "a typo" else repository.git("rev-parse", "release-1")
    advice = await sync_with(wrong).refusal()
    assert re.findall("--policy-baseline|signet policy reset|lost commits", advice) == [origin]
    assert await sync_with(commit).look() == ["shop:web"]


@pytest.mark.parametrize("mistake", ["lightweight", "branch not pushed"])
async def test_a_first_release_that_does_not_count(reader, repository, ops, mistake):
    repository.commit()
    repository.git("tag", "release-1", commit := repository.commit("shop:web"))
    if mistake == "branch not pushed":
        repository.tag("release-1", ops)
        repository.rewind("HEAD^")
    sync = reader()
    assert "`git tag -s`, and push it with the branch" in await sync.refusal()
    repository.rewind(commit)
    repository.tag("release-2", ops)
    assert await sync.look() == ["shop:web"]


@pytest.mark.parametrize("remedy", ["sign", "delete"])
async def test_an_ignored_tag(reader, repository, ops, remedy):
    repository.release("release-1", ops, "shop:web")
    repository.git("tag", "release-2", repository.commit())
    sync = reader()
    await sync.look()
    assert list(sync.state.ignored_tags) == ["release-2"]
    if remedy == "sign":
        repository.tag("release-3", ops)
    else:
        repository.git("tag", "--delete", "release-2")
    await sync.look()
    assert sync.state.ignored_tags == {}


async def test_a_missing_file(reader, repository, ops):
    repository.release("release-1", ops, "shop:web")
    sync = reader(path="prod.toml")
    assert "release one, or check --policy-path" in await sync.refusal()
    (repository.path / "prod.toml").write_text(policy_text("shop:prod"))
    repository.release("release-2", ops)
    assert await sync.look() == ["shop:prod"]


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ("branch", "correct --policy-branch"),
        ("url", "check --policy-url"),
        ("credential", "give --policy-credential a key or token"),
        ("ca_bundle", "put the server's CA into --policy-ca-bundle"),
    ],
)
async def test_a_wrong_setting_is_the_one_that_is_named(
    over_https, https, repository, ops, setting, advice
):
    repository.release("release-1", ops, "shop:web")
    wrong = {"branch": "trunk", "url": f"{https.url}-typo"}.get(setting)
    message = await failure(over_https(**{setting: wrong}))
    assert advice in message
    assert message.count("--policy-") == 1
    assert await over_https().look() == ["shop:web"]


@pytest.mark.parametrize(
    ("status", "advice"),
    [(503, "check that the server is up"), (301, "set --policy-url"), (403, "--policy-credential")],
)
async def test_a_servers_refusal(over_https, https, repository, ops, status, advice):
    repository.release("release-1", ops, "shop:web")
    sync, https.fixed_reply = over_https(), (status, {}, b"")
    assert advice in await failure(sync)
    https.fixed_reply = None
    assert await sync.look() == ["shop:web"]


@pytest.mark.e2e
@pytest.mark.parametrize("setting", ["known_hosts", "credential"])
async def test_a_wrong_ssh_key(over_ssh, ssh, repository, ops, setting):
    repository.release("release-1", ops, "shop:web")
    right = (file := getattr(ssh, setting)).read_bytes()
    Key.generate(file)
    assert f"--policy-{setting.replace('_', '-')}" in await failure(over_ssh)
    file.write_bytes(right)
    assert await over_ssh.look() == ["shop:web"]


async def test_a_shallow_server(reader, repository, ops, tmp_path):
    repository.commit(), repository.release("release-1", ops, "shop:web")
    repository.git("clone", "--quiet", "--bare", "--depth=1", repository.url, tmp_path / "shallow")
    sync = reader(url=f"file://{tmp_path}/shallow")
    assert "`git fetch --unshallow`" in await failure(sync)
    repository.git("-C", tmp_path / "shallow", "fetch", "--unshallow")
    assert await sync.look() == ["shop:web"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give files away")
async def test_a_repository_of_another_user(reader, repository, ops):
    repository.release("release-1", ops, "shop:web")
    sync = reader()
    os.chown(repository.path / ".git", 65534, -1)
    with suppress(RuntimeError):
        run("git", "ls-remote", repository.url)
        pytest.skip("this git reads another user's repository")
    assert "make the sync's user the owner" in await failure(sync)
    os.chown(repository.path / ".git", 0, -1)
    assert await sync.look() == ["shop:web"]


async def test_a_repository_that_is_too_large(reader, repository, ops):
    (repository.path / "ballast").write_bytes(random.randbytes(2**20))
    repository.release("release-1", ops)
    sync = reader(limits=Limits(disk_bytes=2**20))
    assert "keep the policy in a small one" in await failure(sync)
    shutil.rmtree(repository.path)
    Repository(repository.path).release("release-1", ops, "shop:web")
    assert await sync.look() == ["shop:web"]


async def test_a_revoked_signer(site, installation, release, repository, settings, ops, stranger):
    commit = release(1, "web")
    settings["signers"].write_text(ops.signer_line() + stranger.signer_line())
    async with installation() as running:
        settings["revoked"].write_text(ops.public)
        await problem(running, "is revoked; sign a release with a trusted key")
        repository.tag("release-2", stranger)
        await until(lambda: not running.problems())
    assert (stored_state(site).baseline, stored_state(site).accepted.revision.tag) == (
        commit,
        "release-2",
    )


@pytest.mark.parametrize(
    ("text", "advice"),
    [("{", "`signet policy reset --to COMMIT`"), ('{"format": 2}', "delete the ConfigMap and run")],
    ids=["damaged", "newer"],
)
async def test_a_config_map_that_cannot_be_read(site, installation, release, text, advice):
    commit = release(1, "web")
    async with installation():
        pass
    merge(site.plane, state_path(site), {"data": {"state.json": text}})
    async with installation(ready=False, baseline=commit) as running:
        await problem(running, advice)
        await problem(running.sync, advice)
        if "delete" in advice:
            site.plane.admin.delete(state_path(site)).raise_for_status()
        async with admin_api(site.plane) as api:
            await store.reset(state_config_map(api, site.home), commit)
        await in_force(running, commit)
