"""Trials of the agent's Workload API, with a client that holds one stream open."""

import secrets
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from h2.connection import H2Connection
from h2.events import DataReceived

from lab import usage
from lab.benchmark.agents import EVERY_SECOND
from lab.benchmark.bench import Bench, Figures
from lab.benchmark.rows import Figure, Row, at_most
from lab.processes import Process

_REQUEST = {
    ":method": "POST",
    ":scheme": "http",
    ":authority": "localhost",
    ":path": "/SpiffeWorkloadAPI/FetchX509SVID",
    "content-type": "application/grpc",
    "workload.spiffe.io": "true",
}


def updates(bench: Bench) -> Figures:
    """Two agents renew equally often, and one of them has the socket and a client."""
    bench.site.start_issuer()
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as client:
        path = Path(directory) / "agent.sock"
        serving = _start_agent(bench, f"--workload-api-socket={path}")
        client.settimeout(30)
        client.connect(str(path))
        stream = _arrivals(client)
        next(stream)  # The answer to the call is no update.
        arrivals = [next(stream) for _ in range(bench.sizes.renewals)]
        installs = serving.events("installed")
        memory = usage.memory_mib(serving)
        serving.stop()
    plain = _start_agent(bench)
    plain.wait_for("installed", len(installs))

    times = [datetime.fromisoformat(line["timestamp"]).timestamp() for line in installs]
    delays = [arrival - max(at for at in times if at <= arrival) for arrival in arrivals]
    return {
        "update": 1000 * statistics.median(delays),
        "added memory": memory - usage.memory_mib(plain),
    }


def _start_agent(bench: Bench, *flags: str) -> Process:
    empty = bench.site.directory / secrets.token_hex(4)
    agent = bench.site.start_agent(f"--output-dir={empty}", *EVERY_SECOND, *flags)
    agent.wait_for("installed")
    return agent


def _arrivals(client: socket.socket) -> Iterator[float]:
    """When each response was read. One of this size is a single frame."""
    http = H2Connection()
    http.initiate_connection()
    http.send_headers(1, list(_REQUEST.items()))
    http.send_data(1, bytes(5), end_stream=True)
    while True:
        client.sendall(http.data_to_send())
        if not (data := client.recv(65536)):
            raise RuntimeError("the agent closed the connection; see its log")
        for event in http.receive_data(data):
            if isinstance(event, DataReceived):
                yield time.time()
                http.acknowledge_received_data(event.flow_controlled_length, 1)


ROWS = [
    Row(
        "From an install to the update at a Workload API client",
        Figure(updates, "update", " ms"),
        must=at_most(10),
    ),
    Row(
        "Memory that the Workload API adds to an agent, with one client",
        Figure(updates, "added memory", " MiB"),
        must=at_most(4),
    ),
]
