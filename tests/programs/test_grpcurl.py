"""grpcurl, on grpc-go, as a client of the Workload API."""

import base64
import json
import subprocess
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_der_private_key

from lab.binaries import install
from tests.agent.workload_api.scenario import follow_the_agent
from tests.agent.workload_api.support import short_path
from tests.support import agent_of

pytestmark = [pytest.mark.programs, pytest.mark.e2e]
SCHEMA = ["-import-path", Path(__file__).parent, "-proto", "workload_api.proto"]
HEADER = ["-H", "workload.spiffe.io: true"]
# grpcurl exits with 64 plus the gRPC status.
INVALID_ARGUMENT, UNAVAILABLE = 64 + 3, 64 + 14


@pytest.fixture(scope="module")
def grpcurl():
    return [install("grpcurl", ["grpcurl"]) / "grpcurl", "-plaintext"]


def target(path):
    return [f"unix://{path}", "SpiffeWorkloadAPI/FetchX509SVID"]


def certificates(der):
    while der:
        end = 4 + int.from_bytes(der[2:4])  # Each is from 256 to 65,535 bytes long.
        yield x509.load_der_x509_certificate(der[:end])
        der = der[end:]


def parsed(response):
    [svid] = json.loads(response)["svids"]
    leaf, key, roots = (base64.b64decode(svid[n]) for n in ("x509Svid", "x509SvidKey", "bundle"))
    public_key = load_der_private_key(key, None).public_key()
    return x509.load_der_x509_certificate(leaf), public_key, set(certificates(roots))


@asynccontextmanager
async def watching(grpcurl, runs, path):
    """grpcurl makes one call and never retries, so it is run again when that ends."""

    async def call_forever():
        command = [*grpcurl, *SCHEMA, *HEADER, *target(path)]
        run = partial(trio.run_process, command, stdout=subprocess.PIPE, check=False)
        while True:
            process, text = await nursery.start(run), b""
            runs.append(responses := [])
            async for chunk in process.stdout:
                *complete, text = (text + chunk).split(b"\n}\n")
                responses += [parsed(each + b"}") for each in complete]
            status = await process.wait()
            assert status == UNAVAILABLE or not responses
            await trio.sleep(0.05)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(call_forever)
        yield lambda: next((run[-1] for run in reversed(runs) if run), None)
        nursery.cancel_scope.cancel()


async def test_it_follows_a_renewal_a_rotation_and_restarts(site, log, monkeypatch, grpcurl):
    runs = []
    with short_path() as path:
        await follow_the_agent(site, path, log, monkeypatch, partial(watching, grpcurl, runs))
    assert len(runs[0]) == 3  # One stream had the first SVID, its renewal and the added root.


async def test_a_call_without_the_header_or_the_schema_is_told_why(site, grpcurl):
    run = partial(trio.run_process, capture_stderr=True, check=False)
    with short_path() as path:
        async with agent_of(site, workload_api_socket=path):
            no_header = await run([*grpcurl, *SCHEMA, *target(path)])
            no_schema = await run([*grpcurl, *HEADER, *target(path)])
    assert no_header.returncode == INVALID_ARGUMENT
    assert b"send workload.spiffe.io: true" in no_header.stderr
    assert b"does not support the reflection API" in no_schema.stderr
