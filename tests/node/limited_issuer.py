"""One issuer pod under its manifest's memory limit, probed and asked for certificates all along."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from lab import usage
from lab.node.memory_limit import memory_limit
from lab.node.pods import statuses
from lab.processes import wait_until
from tests.support import is_answered, status_of, submit

HEALTHZ_SECONDS = 1
ISSUE_SECONDS = 60  # A request that is made at the start waits for the listing.


class LimitedIssuer:
    def __init__(self, process, site, http):
        self.process = process
        self.probes, self.waits = [], []  # The seconds that each took.
        self._site = site
        self._http = http
        # The pod's status would tell its address only once the listing is under way.
        routes = Path(f"/proc/{process.pid}/net/fib_trie").read_text()
        self._address = re.findall(r"(10\.[\d.]+)\s+/32 host LOCAL", routes)[0]

    def get(self, path, port=8080):
        return self._http.get(f"http://{self._address}:{port}{path}")

    def is_listening(self):
        with suppress(httpx.ConnectError):
            return self.probe()

    def probe(self):
        asked = time.monotonic()
        self.get("/healthz").raise_for_status()
        self.probes.append(time.monotonic() - asked)
        return True

    def ask(self):
        asked, name = time.monotonic(), submit(self._site)
        while not is_answered(status := status_of(self._site, name)):
            assert time.monotonic() - asked < ISSUE_SECONDS, "a good request got no answer"
            time.sleep(0.1)
        assert "certificate" in status
        self.waits.append(time.monotonic() - asked)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics", port=9090).text)
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if (s.name, s.labels) == (f"signet_{name}", labels))


def scale(issuers, replicas):
    issuers.kubectl("scale", "deployment/signet", f"--replicas={replicas}")
    issuers.wait_until(lambda: len(issuers.named("signet")) == replicas, f"{replicas} pods")


@contextmanager
def limited_issuer(cluster, issuers, site, title):
    """Starts the pod. Fails unless it stays alive, responsive and issuing throughout the block."""
    [container] = issuers.template("signet")["containers"]
    limit_mib = int(container["resources"]["limits"]["memory"].removesuffix("Mi"))
    with memory_limit(limit_mib * usage.MIB) as limit, httpx.Client(trust_env=False) as http:
        try:
            scale(issuers, 1)
            process = wait_until(lambda: _issuer_process(cluster), "the issuer's process", 120)
            limit.confine(process.pid)
            issuer = LimitedIssuer(process, site, http)
            wait_until(issuer.is_listening, "the probes")
            with _repeating(issuer.probe, 0.05), _repeating(issuer.ask, 0.5):
                yield issuer
            issuer.ask()
            peak = usage.status_mib(process.pid, "VmHWM")
            [pod] = issuers.named("signet")
        finally:
            scale(issuers, 0)
            assert limit.oom_kills() == 0

    print(
        f"\n{title}: peak memory {peak:.0f} MiB;"
        f" the slowest of {len(issuer.probes)} probes took {max(issuer.probes):.2f} s,"
        f" and of {len(issuer.waits)} certificates {max(issuer.waits):.1f} s"
    )
    assert statuses(pod)["signet"]["restartCount"] == 0
    assert peak < limit_mib  # The cgroup does not count libraries that were in the page cache.
    assert max(issuer.probes) < HEALTHZ_SECONDS


def _issuer_process(cluster):
    for process in psutil.Process(cluster.sandbox.init_pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if " ".join(process.cmdline()).endswith("signet run"):
                return process
    return None


@contextmanager
def _repeating(action, pause):
    """In a thread. What it raises is raised at the end of the block."""
    done = threading.Event()

    def repeat():
        action()
        while not done.wait(pause):
            action()

    with ThreadPoolExecutor() as background:
        repeating = background.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeating.result()
