"""The signers file and the revoked keys, as people write them."""

import pytest
from hypothesis import given

from lab.git_repository import run
from signet.errors import SignetError
from signet.policy.revision import AllowedSigner
from signet.policy_sync.command_runner import CommandRunner
from signet.policy_sync.signed import NotGenuineError, Signed
from signet.policy_sync.signers import Signers, checked_signers
from tests.policy.support import texts

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43


@pytest.fixture
def signers(settings, tmp_path_factory):
    runner = CommandRunner(tmp_path_factory.mktemp("runner"))
    return Signers(runner, settings["signers"], settings["revoked"])


async def verdict(signers, key):
    await signers.refresh()
    try:
        return (await signers.verify(Signed.of(b"text", key.sign("text").encode()))).principal
    except NotGenuineError as error:
        return str(error)


@pytest.mark.parametrize(
    "form",
    [
        "ops {} a comment\n",
        "\ufeffops {}\r\n",
        "# Caf\xe9\n\n  ops\t{}  ",
        f'other {KEY}\nops,second namespaces="git,file",valid-after="20200101" {{}}',
        '"ops" {}',
    ],
)
async def test_a_signer_however_the_file_was_saved(signers, settings, ops, form):
    settings["signers"].write_text(form.format(ops.public))
    assert await verdict(signers, ops) == "ops"


async def test_a_key_kept_for_other_purposes_signs_no_release(signers, settings, ops):
    settings["signers"].write_text(ops.signer_line('namespaces="file"'))
    assert (await verdict(signers, ops)).endswith("whose namespaces option leaves out git")


@pytest.mark.parametrize(
    "line",
    [KEY, f"{KEY} ops@laptop", f"Jo Ops {KEY}", f"ops {KEY[:-1]}", f"ops ssh-rsa {KEY[12:]}"],
)
def test_a_line_that_is_no_signer_is_named(line):
    with pytest.raises(SignetError, match=r"^line 3 is not a signer"):
        checked_signers(f"# Team\r\nops {KEY}\r\n{line}".encode())


def test_a_file_without_signers_is_a_mistake():
    with pytest.raises(SignetError, match="names no signer"):
        checked_signers(b"# Nobody yet\n")


@given(texts(*KEY.split(), "ops", *' \t\r\n#",'))
def test_checking_signers_twice_changes_nothing(more):
    try:
        once = checked_signers(f"ops {KEY}\n{more}".encode())
    except SignetError:
        return
    assert checked_signers(once) == once


@pytest.mark.parametrize("form", ["{}", "\ufeff{} laptop\r\n", f"# Lost\n\n {KEY}\n\t{{}} \n"])
async def test_a_key_is_revoked_however_the_file_was_saved(signers, settings, ops, form):
    assert await verdict(signers, ops) == ops.principal
    settings["revoked"].write_text(form.format(ops.public))
    assert (await verdict(signers, ops)).endswith("whose key is revoked")


async def test_a_revocation_that_cannot_be_read_is_never_skipped(signers, settings, ops, stranger):
    settings["revoked"].write_text(stranger.public)
    await signers.refresh()
    settings["revoked"].write_text(f"# Moved from the signers file\n{ops.signer_line()}")

    with pytest.raises(SignetError, match=r"revoked: line 2: .*public keys as in \.pub files"):
        await signers.refresh()

    assert await signers.is_revoked(AllowedSigner("stranger", stranger.public))


async def test_a_cut_krl_is_refused(signers, settings, ops):
    run("ssh-keygen", "-k", "-f", settings["revoked"], ops.path.with_suffix(".pub"))
    settings["revoked"].write_bytes(settings["revoked"].read_bytes()[:-5])
    with pytest.raises(SignetError, match="give a KRL"):
        await signers.refresh()


async def test_doubt_is_not_taken_for_an_answer(signers):
    await signers.refresh()
    with pytest.raises(SignetError, match="cannot tell whether"):
        await signers.is_revoked(AllowedSigner("ops", "ssh-ed25519 AAAA"))
