"""--policy-require signed-commit."""

import pytest

from lab.git_repository import run


@pytest.fixture
async def sync(reader, repository, ops):
    """With nothing stored, the signed tip became the baseline, whatever came before it."""
    repository.commit()
    repository.commit("shop:web", key=ops)
    sync = reader(require="signed-commit")
    assert await sync.look() == ["shop:web"]
    return sync


async def test_the_revoked_keys_are_optional(sync, reader):
    assert await reader(require="signed-commit", revoked=None).look() == ["shop:web"]


async def test_a_run_of_signed_commits_is_accepted_at_its_tip(sync, repository, ops):
    repository.commit("shop:db", key=ops)
    tip = repository.commit("shop:cache", key=ops)
    assert await sync.look() == ["shop:cache"]
    revision = sync.state.accepted.revision
    assert (revision.commit, revision.tag, revision.signer.key) == (tip, None, ops.public)
    assert await sync.passed_over() == {}


async def test_an_unsigned_tip_is_refused_whatever_its_tag(sync, repository, ops):
    tip = repository.release("release-1", ops, "shop:intruder")
    assert (await sync.refusal()).startswith(f"commit {tip} has no SSH signature; ")


async def test_a_signed_tip_does_not_cover_for_a_commit_below(sync, repository, ops, stranger):
    slipped_in = repository.commit("shop:intruder", key=stranger)
    repository.commit_index(ops)
    message = await sync.refusal()
    assert message.startswith(f"commit {slipped_in} is signed by SHA256:")
    assert "not a trusted key" in message


async def test_a_signed_merge_does_not_cover_for_its_side(sync, repository, ops):
    repository.rewind("HEAD^")
    side = repository.commit("shop:intruder")
    repository.rewind(sync.state.baseline)
    repository.git("merge", "--gpg-sign", "--strategy=ours", "--message=Merge", side, key=ops)
    assert (await sync.refusal()).startswith(f"commit {side} has no SSH signature")


async def test_a_revoked_key_is_refused(sync, repository, ops, stranger, settings):
    settings["signers"].write_text(ops.signer_line() + stranger.signer_line())
    run("ssh-keygen", "-k", "-f", settings["revoked"], stranger.path.with_suffix(".pub"))
    repository.commit("shop:intruder", key=stranger)
    assert "whose key is revoked" in await sync.refusal()


async def test_a_signature_does_not_carry_over_to_another_tree(sync, repository, ops):
    repository.commit("shop:intruder")
    bad_tree = repository.git("rev-parse", "HEAD^{tree}")
    repository.rewind(sync.state.baseline)
    raw = repository.git("cat-file", "commit", repository.commit("shop:db", key=ops))
    repository.store("commit", f"tree {bad_tree}{raw[45:]}\n", "refs/heads/main")
    assert "has a signature that does not verify" in await sync.refusal()


async def test_a_signature_moved_among_the_headers_is_none(sync, repository, ops):
    raw = repository.git("cat-file", "commit", repository.commit("shop:db", key=ops)) + "\n"
    start, middle, end = raw.index("author "), raw.index("gpgsig "), raw.index("\n\n") + 1
    moved = raw[:start] + raw[middle:end] + raw[start:middle] + raw[end:]
    repository.store("commit", moved, "refs/heads/main")
    assert "has another header between its tree and its author" in await sync.refusal()


async def test_a_baseline_vouches_for_what_came_before_but_not_for_itself(reader, repository, ops):
    baseline = repository.commit("shop:web")
    sync = reader(require="signed-commit", baseline=baseline)
    assert f"commit {baseline} has no SSH signature" in await sync.refusal()
    repository.commit("shop:db", key=ops)
    assert await sync.look() == ["shop:db"]


async def test_a_key_that_has_merely_left_the_list_leaves_its_policy(sync, stranger, settings):
    settings["signers"].write_text(stranger.signer_line())
    assert await sync.passed_over() == {}
