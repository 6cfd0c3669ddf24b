"""When git or ssh-keygen cannot do its work, nothing is concluded about a release."""

import json
import os
import pwd
import sys

import pytest

from lab import CHECKOUT
from lab.git_repository import run
from signet.policy.state import NOTHING_YET
from tests.policy_sync.support import failure, skip_unless_it_runs

NAMELESS = ("unshare", "--map-user=1000650000", "--map-group=0")  # As on OpenShift.
ONE_PASS = """
import json, pathlib, sys, trio
from tests.policy_sync.support import Reader
files = {name: pathlib.Path(path) for name, path in json.loads(sys.argv[3]).items()}
reader = Reader(sys.argv[1], url=sys.argv[2], **files)
print(trio.run(reader.look) or reader.state.refused.message)
"""


@pytest.fixture(autouse=True)
def first_release(repository, ops):
    repository.release("release-1", ops, "shop:web")


@pytest.mark.e2e
@pytest.mark.parametrize("protocol", ["file", "ssh"])
def test_a_user_without_a_passwd_entry_fetches_and_verifies(request, settings, tmp_path, protocol):
    skip_unless_it_runs(*NAMELESS, "true")
    skip_unless_it_runs("LD_PRELOAD=libnss_wrapper.so", "grep", "nss_wrapper", "/proc/self/maps")
    url, files = settings["url"], {"signers": settings["signers"]}
    if protocol == "ssh":
        ssh = request.getfixturevalue("ssh")
        url = ssh.url
        files |= {"credential": ssh.credential, "known_hosts": ssh.known_hosts}
        files |= {"revoked": settings["revoked"]}
    arguments = (tmp_path, url, json.dumps(files, default=str))
    said = run(*NAMELESS, sys.executable, "-c", ONE_PASS, *arguments, cwd=CHECKOUT, HOME="/")
    assert said == "['shop:web']\n"


async def test_where_nss_wrapper_is_missing_the_message_asks_for_it(reader, wrap, monkeypatch):
    skip_unless_it_runs(*NAMELESS, "true")
    wrap("ssh-keygen", f'unset LD_PRELOAD; exec {" ".join(NAMELESS)} "$real" "$@"')
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    sync = reader(revoked=None)
    assert "No user exists for uid 1000650000; install nss_wrapper" in await failure(sync)
    assert f":{os.getuid()}:" in (sync.runner.directory / "passwd").read_text()


@pytest.mark.parametrize(
    ("program", "arguments", "fault"),
    [
        ("ssh-keygen", "*find-principals*", "kill -9 $$"),
        ("ssh-keygen", "*find-principals*", "exit 255"),
        ("ssh-keygen", "*find-principals*", "rm signers"),
        ("ssh-keygen", "*find-principals*", "rm signature"),
        ("ssh-keygen", "-Y?verify*", "kill -9 $$"),
        ("ssh-keygen", "-Y?verify*", "rm signers"),
        ("ssh-keygen", "-Q*", "exit 1"),
        ("ssh-keygen", "-q?-k*", "exit 255"),
        ("git", "ls-tree*", "kill -9 $$"),
        ("git", "cat-file?blob*", "kill -9 $$"),
    ],
)
async def test_a_programs_own_failure_is_no_verdict(reader, wrap, program, arguments, fault):
    wrap(program, f'case "$*" in {arguments}) {fault};; esac')
    sync = reader()

    assert f"{program} failed: " in await failure(sync)

    assert sync.state == NOTHING_YET
    wrap(program, "")
    assert await sync.look() == ["shop:web"]
