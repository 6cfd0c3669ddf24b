import os

import hypothesis
import hypothesis.strategies
import pytest

from lab.control_plane import POD_CERTIFICATE_FLAGS, ControlPlane
from lab.fault_proxy import FaultProxy
from lab.processes import clean_environment
from lab.site import Site
from signet.cli import main
from tests.support import Log, Outcome

pytest_plugins = ["tests.spies"]

# With these, Kubernetes takes more memory and less CPU.
os.environ.setdefault("GOGC", "300")
os.environ.setdefault("GOMAXPROCS", "1")

hypothesis.settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None
)
hypothesis.settings.register_profile("thorough", max_examples=50_000, deadline=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def hypothesis_tables():
    """Hypothesis builds its tables on first use, which no test's deadline should pay for."""
    hypothesis.find(hypothesis.strategies.text() | hypothesis.strategies.from_regex(r"\w"), bool)


@pytest.fixture(autouse=True)
def no_real_cluster(monkeypatch):
    """Whatever a test does, it cannot reach the developer's own cluster or proxy."""
    clean = clean_environment()
    for name in os.environ.keys() - clean.keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", clean["KUBECONFIG"])


@pytest.fixture
def no_coverage(monkeypatch):
    """For runs of whole fleets: it would double their CPU, and count lines that chance reached."""
    monkeypatch.setenv("COVERAGE_PROCESS_CONFIG", "")


@pytest.fixture(autouse=True)
def log(monkeypatch):
    """What Signet logs in this process."""
    captured = Log()
    monkeypatch.setattr("signet.runtime.log.write", captured.write)
    yield captured
    print(*captured.entries, sep="\n")  # Shown only if the test fails.


@pytest.fixture(scope="session")
def plane():
    with ControlPlane(flags=POD_CERTIFICATE_FLAGS) as running:
        yield running


@pytest.fixture
def site(plane):
    installation = Site(plane)
    installation.token("web")
    yield installation
    installation.close()


@pytest.fixture
def proxy(plane):
    with FaultProxy(plane) as running:
        yield running


@pytest.fixture
def umask(request, tmp_path):
    previous = os.umask(request.param)
    yield
    os.umask(previous)


@pytest.fixture
def signet(capsys):
    """Runs a command that ends by itself, in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code, *capsys.readouterr())

    return run
