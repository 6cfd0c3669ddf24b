import os
import shlex
import shutil
from contextlib import asynccontextmanager

import pytest

from lab.git_repository import Key, Repository
from lab.git_servers import serve_https, serve_ssh
from signet.policy_sync.service import PolicySync, SyncConfig
from tests.policy_sync.support import Installation, Reader, skip_unless_sshd_works, source_of
from tests.support import ANY_PORT, cluster_of, issuer_of, running


@pytest.fixture
def ops(tmp_path):
    """The key that the signers file trusts."""
    return Key.generate(tmp_path / "ops")


@pytest.fixture
def stranger(tmp_path):
    return Key.generate(tmp_path / "stranger")


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "policy")


@pytest.fixture
def settings(tmp_path, repository, ops):
    """The fields of a `Source` for that repository and that key."""
    (tmp_path / "signers").write_text(ops.signer_line())
    (tmp_path / "revoked").write_text("")
    return {"url": repository.url, "signers": tmp_path / "signers", "revoked": tmp_path / "revoked"}


@pytest.fixture
def reader(tmp_path, settings):
    """Makes a `Reader`; its arguments override the settings."""
    return lambda **changes: Reader(tmp_path, **settings | changes)


@pytest.fixture
def https(repository, tmp_path):
    with serve_https(repository, tmp_path) as server:
        yield server


@pytest.fixture
def over_https(reader, https):
    given = {"url": https.url, "credential": https.credential, "ca_bundle": https.ca_bundle}
    return lambda **changes: reader(**given | changes)


@pytest.fixture
def ssh(repository, tmp_path):
    skip_unless_sshd_works()
    with serve_ssh(repository, tmp_path) as server:
        yield server


@pytest.fixture
def over_ssh(reader, ssh):
    return reader(url=ssh.url, credential=ssh.credential, known_hosts=ssh.known_hosts)


@pytest.fixture
def site(site):
    site.grant_issuer("signet-policy")
    return site


@pytest.fixture
def release(site, repository, ops):
    return lambda name, *accounts: repository.release(
        f"release-{name}", ops, *(f"{site.namespace}:{account}" for account in accounts)
    )


@pytest.fixture
def sync_of(site, settings):
    """Runs a sync with the shipped role; its arguments override the settings."""

    @asynccontextmanager
    async def start(*, server=None, interval=0.05, now=None, **changes):
        source = source_of(**settings | changes, interval_seconds=interval)
        config = SyncConfig(source=source, state_namespace=site.home, health_address=ANY_PORT)
        sync = PolicySync(config, cluster_of(site.plane, site.sync_token, server), now)
        async with running(sync.run):
            yield sync

    return start


@pytest.fixture
def installation(site, sync_of):
    """Runs a sync and an issuer. `flags` are the issuer's; the rest is for `sync_of`."""

    @asynccontextmanager
    async def start(*, ready=True, flags=(), **changes):
        async with (
            sync_of(**changes) as sync,
            issuer_of(site, ready=ready, synced_policy=True, **dict(flags)) as issuer,
        ):
            yield Installation(sync, issuer)

    return start


@pytest.fixture
def policy(signet, site):
    """Runs `signet policy`."""
    where = (f"--kubeconfig={site.plane.admin_kubeconfig}", f"--state-namespace={site.home}")
    return lambda *arguments: signet("policy", *arguments, *where)


@pytest.fixture
def wrap(tmp_path, monkeypatch):
    """Makes Signet run some shell before a program, which is `$real` there."""
    (directory := tmp_path / "bin").mkdir()
    original = os.environ["PATH"]
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)

    def wrap(program, script):
        real = shlex.quote(shutil.which(program, path=original))
        (directory / program).write_text(f'#!/bin/sh\nreal={real}\n{script}\nexec "$real" "$@"\n')
        (directory / program).chmod(0o755)

    return wrap
