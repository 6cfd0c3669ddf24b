"""Taking signed objects apart loses no byte, so that nothing unsigned can ride along."""

import base64
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.fuzz.target import Rejected
from lab.fuzz.targets import policy as fuzz
from lab.git_repository import Key, Repository
from signet.policy_sync.signed import NotGenuineError, Signed, parse_commit, parse_tag
from tests.support import mutations


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    directory = tmp_path_factory.mktemp("signed")
    key, repository = Key.generate(directory / "ops"), Repository(directory / "policy")
    commit = repository.commit(key=key)
    repository.tag("release-1", key)
    raw = {
        kind: f"{repository.git('cat-file', kind, 'release-1')}\n".encode()
        for kind in ("commit", "tag")
    }
    return raw | {"key": key.public, "id": commit}


def test_gits_own_objects_are_understood(real):
    tag = parse_tag(real["tag"])
    assert (tag.name, tag.commit, tag.signed.key) == ("release-1", real["id"], real["key"])
    assert parse_commit(real["commit"]).key == real["key"]


def test_a_tag_must_name_a_commit(real):
    with pytest.raises(NotGenuineError, match="does not name a commit"):
        parse_tag(real["tag"].replace(b"type commit", b"type tree"))


def test_broken_base64_is_no_signature(real):
    with pytest.raises(NotGenuineError, match="has no SSH signature"):
        parse_tag(real["tag"].replace(b"U1NI", b"U1N"))


def test_a_header_behind_a_commits_signature_is_part_of_what_is_verified(real):
    signed = parse_commit(real["commit"].replace(b"\n\n", b"\nencoding UTF-16\n\n", 1))
    assert b"\nencoding UTF-16\n\n" in signed.payload


def test_every_line_of_a_commits_signature_is_indented(real):
    with pytest.raises(NotGenuineError, match="has no SSH signature"):
        parse_commit(real["commit"].replace(b"\n U1NI", b"\nU1NI"))


def test_nothing_follows_a_tags_signature(real):
    with pytest.raises(NotGenuineError, match="has no SSH signature"):
        parse_tag(real["tag"] + b"Unsigned words\n")


@pytest.mark.parametrize(
    "blob",
    [b"\0\0\0\5\0\0\0\1k", b"SSHSIG\0\0\0\1\0\0\0\5\0\0\0\1\n"],
    ids=["no preamble", "a line break in the key's type"],
)
def test_only_an_sshsig_blob_names_a_key(blob):
    armour = b"-----BEGIN SSH SIGNATURE-----\n%s-----END SSH SIGNATURE-----\n"
    with pytest.raises(NotGenuineError, match="has no SSH signature"):
        Signed.of(b"", armour % base64.encodebytes(blob))


@given(st.data())
def test_a_tag_is_its_payload_and_its_signature(real, data):
    raw = data.draw(mutations(real["tag"]))
    try:
        signed = parse_tag(raw).signed
    except NotGenuineError:
        return
    assert signed.payload + signed.signature == raw


@given(st.data())
def test_only_signature_headers_escape_a_commits_signature(real, data):
    with suppress(Rejected):
        fuzz.commit(data.draw(mutations(real["commit"])))


@given(st.permutations(range(6)))
def test_a_signature_may_stand_anywhere_after_the_parents(real, order):
    tree, author, committer, signature = re.split(rb"\n(?=\S)", real["commit"].split(b"\n\n")[0])
    headers = [b"parent " + b"0" * 40, author, committer, signature, b"gpgsig-sha256 a\n b", b"x y"]
    ordered = [tree, *(headers[index] for index in order)]
    raw = b"\n".join(ordered) + b"\n\ngpgsig Message\n"
    unsigned = [header for header in ordered if not header.startswith(b"gpgsig")]
    if order[0] == 1 or order[:2] == [0, 1]:
        assert parse_commit(raw).payload == b"\n".join(unsigned) + b"\n\ngpgsig Message\n"
    else:
        with pytest.raises(NotGenuineError, match="between its tree and its author"):
            parse_commit(raw)
