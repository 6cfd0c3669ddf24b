import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.git_repository import run
from signet.errors import SettingError
from signet.policy.revision import commit_id
from signet.policy_sync.source import Url, branch_name, tree_path
from tests.policy.support import texts


def outcome(parse, text):
    try:
        return parse(text)
    except SettingError:
        return None


@pytest.mark.parametrize(
    ("text", "protocol"),
    [
        ("https://git.test/team/policy.git", "https"),
        ("https://[::1]:8443/policy", "https"),
        ("ssh://git@git.test:2222/team/policy", "ssh"),
        ("git@git.test:team/policy.git", "ssh"),
        ("git.test:/srv/policy", "ssh"),
        ("file:///srv/my policy", "file"),
    ],
)
def test_a_url_names_its_protocol(text, protocol):
    assert Url.parse(text) == Url(text, protocol)


@pytest.mark.parametrize(
    "text",
    [
        "http://git.test/secret",
        "git://git.test/secret",
        "https://secret@git.test/policy",
        "https://me:secret@git.test/policy",
        "ssh://me:secret@git.test/policy",
        "me:secret@git.test:policy",
        "https://999.0.0.1/secret",
        "https://[1]/secret",
        "ssh://-oOption=secret/policy",
        "--upload-pack=secret",
        "ext::secret",
        "/srv/secret",
        "file:///srv/\nsecret",
    ],
)
def test_another_url_is_refused_and_not_repeated(text):
    with pytest.raises(SettingError) as caught:
        Url.parse(text)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (branch_name, "env/prod-1.2", "env/prod-1.2"),
        (branch_name, "--all", None),
        (branch_name, "main:other", None),
        (branch_name, "env/*", None),
        (tree_path, "./clusters/prod.toml", "clusters/prod.toml"),
        (tree_path, "../signet.toml", None),
        (tree_path, "a/../../signet.toml", None),
        (tree_path, "/etc/signet.toml", None),
        (tree_path, "clusters/", None),
        (commit_id, "AB" * 20, "ab" * 20),
        (commit_id, "abcdef1", None),
        (commit_id, "main", None),
    ],
)
def test_names(parse, text, value):
    assert outcome(parse, text) == value


@given(texts(*"aaa/.-@{:*~ ", min_size=1, max_size=5))
def test_git_takes_every_branch_that_we_take(text):
    if outcome(branch_name, f"a{text}"):
        assert run("git", "check-ref-format", f"refs/heads/a{text}") == ""


@given(
    st.sampled_from(["", "https://", "ssh://", "file://"]),
    texts("a:a", "a/", *"a1:/@-[]. \n", max_size=6),
)
def test_no_url_is_an_option_or_a_helper(scheme, rest):
    if url := outcome(Url.parse, scheme + rest):
        assert not re.match(r"(ssh://)?-|[\w.+-]+::", url.text)
