"""Trials on a cluster with many namespaces: publishing the bundle to them, and `signet doctor`."""

import functools
import secrets
import time
from datetime import datetime

from lab import roles
from lab.benchmark.bench import Bench, Figures
from lab.benchmark.commands import BARE_IMPORTS, run_ms
from lab.benchmark.wire import Connection
from lab.processes import SIGNET
from lab.site import Site
from signet.pki.bundle import BUNDLE_KEY


def one(bench: Bench) -> Figures:
    """Must come before `many`, whose namespaces stay."""
    bench.plane.namespace(bench.site.namespace)
    return _installation(bench, [bench.site.namespace])


def many(bench: Bench) -> Figures:
    names = _namespaces(bench)
    return _installation(bench, names) | {"floor": _floor(bench, names)}


@functools.cache
def _namespaces(bench: Bench) -> list[str]:
    def create(connection: Connection, name: str) -> None:
        connection.write("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        accounts = f"/api/v1/namespaces/{name}/serviceaccounts"
        connection.write("POST", accounts, {"metadata": {"name": "web"}})

    names = [f"team-{number}" for number in range(bench.sizes.namespaces)]
    bench.admin.in_parallel(names, create)
    return names


def _installation(bench: Bench, names: list[str]) -> Figures:
    """The copies per second are counted from the first to the last."""
    site = Site(bench.plane)
    site.grant_issuer("signet-roots")
    bundle, allowed = f"bundle-{site.namespace}", ",".join(f"{name}:*" for name in names)
    rules = [
        rule | {"resourceNames": [bundle]} if "resourceNames" in rule else rule
        for rule in roles.rules("signet-bundles")
    ]
    roles.grant(bench.plane, site.home, "signet", rules)
    flags = (f"--publish-bundle={bundle}", f"--allow-service-account={allowed}")
    arguments = site.issuer_command(*flags, allow=())
    issuer = bench.site.spawn(arguments)
    # Counting in the log costs the cores less than parsing it again and again.
    issuer.wait_until(
        lambda: issuer.log.read_bytes().count(b'"bundle published"') > len(names), "the copies", 120
    )
    start, *_, end = (
        datetime.fromisoformat(line["timestamp"]) for line in issuer.events("bundle published")
    )
    _describe(site, arguments)
    doctor = ["doctor", "--namespace", site.home, "--kubeconfig", bench.plane.admin_kubeconfig]
    figures = {"rate": len(names) / (end - start).total_seconds()}
    figures["doctor"] = run_ms([*SIGNET, *doctor])
    return figures | {"imports": run_ms(BARE_IMPORTS)}


def _describe(site: Site, arguments: list[str]) -> None:
    """Store the Deployment that `doctor` reads, as if its pod ran."""
    labels = {"app": "signet"}
    container = {"name": "signet", "image": "signet", "args": arguments}
    pod = {"serviceAccountName": "signet", "containers": [container]}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    path = f"/apis/apps/v1/namespaces/{site.home}/deployments"
    stored = site.plane.create(path, {"metadata": {"name": "signet"}, "spec": spec})
    ready = stored | {"status": {"replicas": 1, "readyReplicas": 1}}
    site.plane.admin.put(f"{path}/signet/status", json=ready).raise_for_status()


def _floor(bench: Bench, names: list[str]) -> float:
    """The barest client, creating as many ConfigMaps as an administrator, and timed alike."""
    body = {
        "metadata": {"name": f"floor-{secrets.token_hex(4)}"},
        "data": {BUNDLE_KEY: bench.site.bundle_file.read_text()},
    }
    times = []

    def create(connection: Connection, name: str) -> None:
        connection.write("POST", f"/api/v1/namespaces/{name}/configmaps", body)
        times.append(time.monotonic())

    bench.admin.in_parallel([bench.site.home, *names], create)
    return len(names) / (max(times) - min(times))
