"""What copies of the bundle cost the API server for as long as a quota refuses them."""

import json
import time

from lab.benchmark import namespaces
from lab.benchmark.bench import Bench, Figures
from lab.benchmark.wire import Connection

_WRITES = {"resource": "configmaps", "verb": "POST|PUT|PATCH|APPLY"}


def refused_copies(bench: Bench) -> Figures:
    """Writes a minute for each copy."""
    sizes = bench.sizes
    names = namespaces.create(bench, "full", sizes.refusing)
    bench.admin.in_parallel(names, _allow_no_config_maps)
    earlier = bench.calls(**_WRITES, code="403")
    issuer = namespaces.Installation(bench, names).issuer
    issuer.wait_until(
        lambda: bench.calls(**_WRITES, code="403") - earlier >= len(names), "the refusals", 120
    )
    time.sleep(sizes.backoff_seconds)
    before, started = bench.calls(**_WRITES), time.monotonic()
    time.sleep(sizes.rest_seconds)
    writes, minutes = bench.calls(**_WRITES) - before, (time.monotonic() - started) / 60

    # An issuer that has ended, or has got its copies through, would make no writes either.
    published = {line["namespace"] for line in issuer.events("bundle published")}
    if issuer.popen.poll() is not None or published.intersection(names):
        raise RuntimeError(f"the copies were not refused throughout; see {issuer.log}")
    return {"writes": writes / len(names) / minutes}


def _allow_no_config_maps(connection: Connection, namespace: str) -> None:
    path, none = f"/api/v1/namespaces/{namespace}/resourcequotas", {"configmaps": "0"}
    quota = {"metadata": {"name": "full"}, "spec": {"hard": none}}
    stored = json.loads(connection.write("POST", path, quota))["metadata"]
    # Admission goes by the status, and there is no quota controller here to fill it in.
    status = {"metadata": stored, "status": {"hard": none, "used": none}}
    connection.write("PUT", f"{path}/full/status", quota | status)
