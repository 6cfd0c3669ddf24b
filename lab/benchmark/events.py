"""What one new namespace costs the issuer, in a cluster with many and in one with ten times more.

Each cluster has a control plane of its own, so that its namespaces burden no other trial.
"""

import time

from lab import usage
from lab.benchmark import namespaces
from lab.benchmark.bench import Bench, Figures
from lab.control_plane import ControlPlane


def new_namespace(bench: Bench) -> Figures:
    """The two clusters take turns at each event, so that a slow spell falls on both alike."""
    sizes = bench.sizes
    added = [f"new-{number}" for number in range(sizes.events)]
    with ControlPlane() as small, ControlPlane() as large:
        clusters = {
            "small": _Cluster(Bench(small, sizes), sizes.namespaces, added),
            "large": _Cluster(Bench(large, sizes), sizes.most_namespaces, added),
        }
        time.sleep(sizes.settle_seconds)  # The timers of the first writes run out.
        before = {name: usage.cpu_seconds(each.issuer) for name, each in clusters.items()}
        for namespace in added:
            for cluster in clusters.values():
                cluster.add(namespace)
        return {
            name: 1000 * (usage.cpu_seconds(cluster.issuer) - before[name]) / len(added)
            for name, cluster in clusters.items()
        }


class _Cluster:
    """Every namespace is allowed and holds a copy. Those to be added are allowed already."""

    def __init__(self, bench: Bench, count: int, to_be_added: list[str]) -> None:
        names = namespaces.create(bench, "team", count)
        self._plane = bench.plane
        self._installation = namespaces.Installation(bench, [*names, *to_be_added])
        self.issuer = self._installation.issuer
        self._installation.wait_for_copies(count)

    def add(self, namespace: str) -> None:
        self._plane.namespace(namespace)
        copy = f"/api/v1/namespaces/{namespace}/configmaps/{self._installation.bundle}"
        self.issuer.wait_until(lambda: self._plane.admin.get(copy).is_success, "its copy")
