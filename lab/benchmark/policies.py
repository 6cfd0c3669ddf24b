"""Trials of a policy from a large Git repository, over HTTPS on loopback."""

import functools
import statistics
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import trio

from lab.benchmark.bench import Bench, Figures, Sizes
from lab.git_repository import AUTHOR, Key, Repository, policy_text
from lab.git_servers import serve_https
from lab.site import CSRS, TRUST_DOMAIN, Site
from signet.issuer.signing.review import Rules, review_csr
from signet.kube.csr import SigningRequest
from signet.pki.names import Account
from signet.policy.allowlist import Allowlist
from signet.policy.state import NOTHING_YET
from signet.policy_sync.command_runner import CommandRunner
from signet.policy_sync.evaluator import PolicyEvaluator
from signet.policy_sync.source import Source, Url


def large_repository(bench: Bench) -> Figures:
    site, sizes = bench.site, bench.sizes
    repository, signers, entries = _prepared(bench)
    with serve_https(repository, site.directory) as server:
        files: dict[str, Any] = {
            "signers": signers,
            "credential": server.credential,
            "ca_bundle": server.ca_bundle,
        }
        first, later = trio.run(_two_passes, Source(url=Url.parse(server.url), **files), sizes)
        flags = [f"--policy-{name.replace('_', '-')}={path}" for name, path in files.items()]
        flags += [f"--policy-url={server.url}", "--policy-interval-seconds=1"]
        sync = site.start_sync(*flags)
        wait = _median_wait_ms(bench, "--synced-policy", allow=())
        sync.stop()
        return {
            "first contact": first,
            "nothing new": later,
            "wait": wait,
            "static wait": _median_wait_ms(bench, allow=("web",)),
            "review": _review_microseconds(site, entries),
            "small review": _review_microseconds(site, entries[:1]),
        }


@functools.cache
def _prepared(bench: Bench) -> tuple[Repository, Path, list[str]]:
    site = bench.site
    site.grant_issuer("signet-policy")
    key, repository = Key.generate(site.directory / "ops"), Repository(site.directory / "policy")
    (signers := site.directory / "signers").write_text(key.signer_line())
    entries = [f"{site.namespace}:web", *(f"team:app-{n}" for n in range(1, bench.sizes.entries))]
    _fill(repository, key, entries, bench.sizes)
    return repository, signers, entries


def _fill(repository: Repository, key: Key, entries: list[str], sizes: Sizes) -> None:
    """Every commit changes the policy, and the last one holds all the entries."""

    def data(text: str) -> str:
        return f"data {len(text)}\n{text}\n"

    policies = [policy_text(f"team:app-{n}") for n in range(1, sizes.commits)]
    policies.append(policy_text(*entries))
    commit = f"commit refs/heads/main\ncommitter {AUTHOR} 1 +0000\n{data('Change')}"
    stream = (f"{commit}M 100644 inline signet.toml\n{data(policy)}" for policy in policies)
    repository.git("fast-import", "--quiet", stdin="".join(stream))

    tags = []
    targets = repository.git("rev-list", "main").split()[:: sizes.commits // sizes.tags]
    for number, target in enumerate(targets):
        name, tagger = f"release-{len(targets) - number}", f"tagger {AUTHOR} 1 +0000\n"
        signature = key.sign(f"object {target}\ntype commit\ntag {name}\n{tagger}\nRelease\n")
        tags.append(f"tag {name}\nfrom {target}\n{tagger}" + data(f"Release\n{signature}"))
    repository.git("fast-import", "--quiet", stdin="".join(tags))
    repository.git("gc", "--quiet")


async def _two_passes(source: Source, sizes: Sizes) -> list[float]:
    """The seconds of the first contact, and of a pass that finds nothing new."""
    with tempfile.TemporaryDirectory() as directory:
        evaluator = PolicyEvaluator(
            source, CommandRunner(Path(directory)), Account("home", "signet")
        )
        state, seconds = NOTHING_YET, []
        for _ in range(2):
            started = time.monotonic()
            await evaluator.signers.refresh()
            await evaluator.clone.fetch()
            state = await evaluator.next_state(state)
            seconds.append(time.monotonic() - started)
    assert state.accepted
    assert (state.depth, len(state.accepted.allowlist().entries)) == (sizes.commits, sizes.entries)
    return seconds


def _median_wait_ms(bench: Bench, *flags: str, allow: tuple[str, ...]) -> float:
    """How long requests take, one after another, from the moment that an issuer is ready."""
    site = bench.site
    issuer = site.start_issuer(*flags, allow=allow)
    seconds, end = [], time.monotonic() + bench.sizes.load_seconds
    with site.plane.client(site.token()) as client:
        while (started := time.monotonic()) < end:
            name = client.post(CSRS, json=site.csr()).json()["metadata"]["name"]
            while "certificate" not in client.get(f"{CSRS}/{name}").json()["status"]:
                time.sleep(0.002)
            seconds.append(time.monotonic() - started)
    issuer.stop()
    return 1000 * statistics.median(seconds)


def _review_microseconds(site: Site, entries: list[str]) -> float:
    with site.plane.client(site.token()) as client:
        csr = SigningRequest.from_json(client.post(CSRS, json=site.csr()).json())
    rules, allowlist = Rules(site.signer_name, TRUST_DOMAIN, 86400), Allowlist.parse(entries)
    return min(timeit.repeat(lambda: review_csr(csr, rules, allowlist), number=100)) * 1e4
