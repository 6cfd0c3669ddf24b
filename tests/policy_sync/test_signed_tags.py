"""--policy-require signed-tag, against all that a stolen account on the server can do."""

import pytest

from lab.git_repository import AUTHOR, Key, run
from signet.policy_sync import selection

PGP = "-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----\n"
NOT_SSH = "has an {} signature, and only SSH signatures count"
X509 = "-----BEGIN SIGNED MESSAGE-----\nAAAA\n-----END SIGNED MESSAGE-----\n"


def tag_payload(target, name="release-2", kind="commit", message="Release"):
    return f"object {target}\ntype {kind}\ntag {name}\ntagger {AUTHOR} 1 +0000\n\n{message}\n"


@pytest.fixture
async def sync(reader, repository, ops):
    """It has accepted release-1, and the tip is a commit that adds an intruder."""
    repository.release("release-1", ops, "shop:web")
    sync = reader()
    assert await sync.look() == ["shop:web"]
    repository.commit("shop:web", "shop:intruder")
    return sync


async def test_a_signed_release_is_accepted_with_its_tag_and_signer(sync, repository, ops):
    commit = repository.release("release-2", ops, "shop:db", "batch:*")

    assert await sync.look() == ["batch:*", "shop:db"]

    revision = sync.state.accepted.revision
    assert (sync.state.baseline, revision.commit, revision.tag) == (commit, commit, "release-2")
    fingerprint = run("ssh-keygen", "-l", "-f", ops.path).split()[1]
    assert str(revision.signer) == f"ops@example.com ({fingerprint})"


async def test_commits_after_the_last_release_have_no_effect(sync):
    assert await sync.passed_over() == {}


async def test_a_lightweight_tag_is_ignored_even_on_a_signed_commit(sync, repository, ops):
    repository.git("tag", "release-2", repository.commit_index(ops))
    assert await sync.passed_over() == {"release-2": "is lightweight, and so has no signature"}


async def test_an_unsigned_tag_is_ignored(sync, repository):
    repository.tag("release-2", None)
    assert await sync.passed_over() == {"release-2": "has no SSH signature"}


async def test_an_unknown_key_counts_only_once_it_is_listed(sync, repository, stranger, settings):
    repository.tag("release-2", stranger)
    assert (await sync.passed_over())["release-2"].endswith("which is not a trusted key")

    settings["signers"].write_text(stranger.signer_line())
    assert await sync.look() == ["shop:intruder", "shop:web"]


async def test_a_revoked_key_is_ignored(sync, repository, ops, stranger, settings):
    settings["signers"].write_text(ops.signer_line() + stranger.signer_line())
    settings["revoked"].write_text(stranger.public)
    repository.tag("release-2", stranger)
    assert (await sync.passed_over())["release-2"].endswith("whose key is revoked")


async def test_an_expired_key_cannot_backdate_its_tag(sync, repository, stranger, settings):
    settings["signers"].write_text(stranger.signer_line('valid-before="20200101"'))
    repository.tag("release-2", stranger, GIT_COMMITTER_DATE="2019-01-01T00:00:00Z")
    assert "key has expired" in (await sync.passed_over())["release-2"]


@pytest.mark.parametrize(
    ("forge", "why"),
    [
        (lambda tip, key: tag_payload(tip) + PGP, NOT_SSH.format("OpenPGP")),
        (lambda tip, key: tag_payload(tip) + X509, NOT_SSH.format("X.509")),
        (lambda tip, key: (p := tag_payload(tip)) + key.sign(p) + PGP, NOT_SSH.format("OpenPGP")),
        (
            lambda tip, key: tag_payload(tip) + key.sign(tag_payload("0" * 40)),
            "has a signature that does not verify",
        ),
        (
            lambda tip, key: (p := tag_payload(tip)) + key.sign(p, namespace="file"),
            "has a signature that does not verify",
        ),
        (
            lambda tip, key: (p := tag_payload(tip, "test-7")) + key.sign(p),
            "was made under the name test-7",
        ),
        (
            lambda tip, key: (p := tag_payload(tip, message="x" * 2**20)) + key.sign(p),
            "is larger than 1 MiB",
        ),
    ],
    ids=["pgp", "x509", "text after", "moved signature", "not for git", "renamed", "huge"],
)
async def test_a_forged_tag_is_ignored(sync, repository, ops, forge, why):
    repository.store("tag", forge(repository.git("rev-parse", "HEAD"), ops), "refs/tags/release-2")
    assert await sync.passed_over() == {"release-2": why}


async def test_a_signed_tag_outside_the_pattern_is_ignored(sync, repository, ops):
    repository.tag("staging-2", ops)
    assert await sync.passed_over() == {}


async def test_a_signed_tag_of_a_tag_is_ignored(sync, repository, ops):
    repository.tag("inner", None)
    repository.tag("release-2", ops, "inner")
    assert await sync.passed_over() == {"release-2": "does not name a commit on main"}


async def test_a_signed_tag_off_the_branch_is_ignored(sync, repository, ops):
    repository.tag("release-2", ops)
    repository.rewind("release-1")
    assert await sync.passed_over() == {"release-2": "does not name a commit on main"}


async def test_a_tag_on_a_line_that_a_release_left_behind_is_not_reported(sync, repository, ops):
    repository.tag("release-abandoned", ops)
    repository.rewind("release-1")
    repository.git("tag", "release-1.9", repository.commit("shop:db"))
    repository.tag("release-2", ops)
    assert await sync.look() == ["shop:db"]
    assert sync.evaluator.selector.ignored == {}


async def test_junk_tags_cannot_fill_the_record(sync, repository):
    refs = "".join(f"create refs/tags/release-x{number} HEAD\n" for number in range(50))
    repository.git("update-ref", "--stdin", stdin=refs)
    await sync.look()
    assert len(sync.state.ignored_tags) == 10


async def test_an_old_signed_tag_under_a_new_name_is_ignored(sync, repository, ops):
    repository.release("release-2", ops)
    assert await sync.look() == []
    repository.git("update-ref", "refs/tags/release-3", "refs/tags/release-1")
    assert await sync.passed_over() == {}


async def test_deleting_the_newest_tag_does_not_bring_back_an_older(sync, repository, ops):
    repository.release("release-2", ops)
    assert await sync.look() == []
    repository.git("tag", "--delete", "release-2")
    assert await sync.passed_over() == {}


async def test_descent_decides_and_neither_name_nor_date(sync, repository, ops):
    repository.tag("release-9", ops, GIT_COMMITTER_DATE="2090-01-01T00:00:00Z")
    repository.commit("shop:db")
    repository.tag("release-0", ops, GIT_COMMITTER_DATE="2001-01-01T00:00:00Z")
    assert await sync.look() == ["shop:db"]


async def test_of_several_new_releases_the_last_is_taken(sync, repository, ops):
    for name in ("a", "c", "b"):
        repository.release(f"release-{name}", ops, f"shop:{name}")
    assert await sync.look() == ["shop:b"]


async def test_a_commit_dated_before_its_parent_still_descends_from_it(sync, repository, ops):
    def commit(*parents, year):
        options = [word for parent in parents for word in ("-p", parent)]
        date = {"GIT_COMMITTER_DATE": f"{year}-01-01T00:00:00Z"}
        return repository.git("commit-tree", *options, "-mChange", "HEAD^{tree}", **date)

    early = commit("HEAD", year=2001)
    repository.tag("release-2", ops, early)
    repository.rewind(commit("HEAD", early, year=2090))
    await sync.look()
    assert sync.state.baseline == early


async def test_the_pattern_minds_case(sync, repository, ops):
    repository.tag("Release-2", ops)
    assert await sync.passed_over() == {}


async def test_a_tag_that_was_withdrawn_stops_being_a_candidate(sync, repository, ops):
    repository.release("release-2", ops, text="broken")
    assert "(release-2): it is not TOML" in await sync.refusal()
    repository.git("tag", "--delete", "release-2")
    await sync.look()
    assert not sync.state.refused.stands


async def test_tags_on_one_commit_count_as_one(sync, repository, ops):
    repository.release("release-2", ops, "shop:db")
    repository.tag("release-2-again", ops)
    assert await sync.look() == ["shop:db"]


async def test_a_junk_tag_does_not_hide_a_release_below_it(sync, repository, ops, stranger):
    repository.release("release-2", ops, "shop:db")
    repository.release("release-3", stranger, "shop:intruder")
    assert await sync.look() == ["shop:db"]


async def test_diverged_tags_are_ambiguous_until_their_merge_is_signed(sync, repository, ops):
    in_force = sync.state.baseline
    left = repository.release("release-left", ops, "shop:left")
    repository.rewind(in_force)
    right = repository.release("release-right", ops, "shop:right")
    repository.git("merge", "--strategy=ours", "--message=Merge", left)

    message = await sync.refusal()

    assert message.startswith("ambiguous signed tag: ")
    assert f"{left} (release-left) by ops@example.com (SHA256:" in message
    assert f"{right} (release-right) by ops@example.com (SHA256:" in message
    assert message.endswith(f"; {in_force} (release-1) stays in force")
    repository.tag("release-2", ops)
    assert await sync.look() == ["shop:right"]
    assert not sync.state.refused.stands


async def test_a_release_from_before_the_record_cannot_be_merged_in(reader, repository, ops):
    root = repository.commit()
    side = repository.release("release-side", ops, "shop:intruder")
    repository.rewind(root)
    repository.release("release-1", ops, "shop:web")
    sync = reader()
    await sync.look()
    repository.git("merge", "--strategy=ours", "--message=Merge", side)
    assert await sync.passed_over() == {}


async def test_with_no_signed_tag_there_is_no_policy(reader, repository):
    repository.git("tag", "release-1", repository.commit("shop:web"))
    assert await reader().refusal() == (
        "no trusted key has signed a tag release-* on main (release-1 is lightweight, and so has"
        " no signature); make one with `git tag -s`, and push it with the branch;"
        " no policy is in force"
    )


async def test_a_certificate_from_a_trusted_authority_counts_until_that_is_revoked(
    reader, repository, ops, stranger, settings
):
    settings["signers"].write_text(f"*@example.com cert-authority {ops.public}")
    public = stranger.path.with_suffix(".pub")
    run("ssh-keygen", "-s", ops.path, "-I", "id", "-n", "deputy@example.com", public)
    repository.release("release-1", Key(public.with_name("stranger-cert.pub"), ""), "shop:web")
    sync = reader()
    assert await sync.look() == ["shop:web"]
    assert sync.state.accepted.revision.signer.principal == "deputy@example.com"

    settings["revoked"].write_text(ops.public)
    assert (await sync.refusal()).endswith("no policy is in force")


async def test_a_verdict_is_kept_but_not_for_ever(sync, repository, stranger, monkeypatch):
    repository.tag("release-2", stranger)
    last_checked = sync.runner.directory / "signature"
    await sync.look()
    last_checked.unlink()

    await sync.look()
    assert not last_checked.exists()
    monkeypatch.setattr(selection, "VERDICT_SECONDS", 0)
    await sync.look()
    assert last_checked.exists()
