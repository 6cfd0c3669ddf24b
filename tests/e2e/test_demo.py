import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from lab import CHECKOUT
from lab.processes import Process

pytestmark = [pytest.mark.e2e, pytest.mark.usefixtures("no_coverage")]

WEB, PAYMENTS = (f"spiffe://example.com/ns/shop/sa/{name}" for name in ("web", "payments"))


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def demo(tmp_path, scratch):
    started = []

    def start(*flags):
        env = {"TMPDIR": str(scratch), "PYTHONPATH": str(CHECKOUT)}
        started.append(Process([sys.executable, "-m", "lab.demo", *flags], tmp_path / "out", env))
        return started[-1]

    yield start
    for process in started:
        process.stop()


def printed(demo, pattern):
    return demo.wait_until(lambda: re.search(pattern, demo.log.read_text()), pattern, seconds=120)


def leftovers(scratch):
    commands = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
    return [*scratch.iterdir(), *(words for words in commands if str(scratch) in " ".join(words))]


def test_it_shows_identities_mutual_tls_a_renewal_a_stock_client_and_a_denial(demo, scratch):
    run = demo()
    status, out = run.popen.wait(), run.log.read_text()

    assert status == 0, out
    assert re.search(rf"web +{WEB}, until .*\n +payments +{PAYMENTS}, until", out)
    assert re.search(rf'web +verified {PAYMENTS}, and read "hello from payments"', out)
    assert re.search(rf'payments +verified {WEB}, and read "hello from web"', out)
    new, old = re.search(r"POST /reload\n.* serial (\w+) in place of (\w+)", out).groups()
    assert new != old
    assert re.search(rf"Denied +Identity: this account may ask only for\s+{WEB}", out)
    assert re.search(r'web +verified db.shop.svc, and read "hello from db"', out)
    assert re.search(r"web +refused it as payments.shop.svc: Hostname mismatch", out)
    assert len(out.splitlines()) <= 32
    assert leftovers(scratch) == []


def test_keep_leaves_a_cluster_to_explore_until_ctrl_c(demo, scratch):
    run = demo("--keep")
    kubeconfig, kubectl = printed(run, r"export KUBECONFIG=(\S+)\n +(\S+) get csr").groups()

    command = [kubectl, f"--kubeconfig={kubeconfig}", f"--cache-dir={Path(kubeconfig).parent}"]
    with Process([*command, "get", "csr"], scratch.parent / "csrs") as listing:
        assert listing.popen.wait() == 0
    assert re.search(r"shop:payments .* Approved,Issued", listing.log.read_text())
    assert re.search(r"forged .* Denied", listing.log.read_text())
    assert leftovers(scratch)

    run.popen.send_signal(signal.SIGINT)
    assert run.popen.wait() == 130
    assert leftovers(scratch) == []


@pytest.mark.parametrize(
    ("stage", "number"),
    [("etcd-*.log", signal.SIGINT), ("agent-*.log", signal.SIGTERM)],
    ids=["ctrl-c as the cluster starts", "sigterm as the agents start"],
)
def test_an_interruption_leaves_nothing_behind(demo, scratch, stage, number):
    run = demo()
    run.wait_until(
        lambda: any(log.stat().st_size for log in scratch.glob(f"*/{stage}")), stage, 120
    )

    run.popen.send_signal(number)

    assert run.popen.wait() == 130
    assert run.log.read_text().endswith("Stopped, and cleaned up.\n")
    assert leftovers(scratch) == []
