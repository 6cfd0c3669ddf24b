"""Which cluster a command asks, and as whom. The API server's refusal names the user."""

import json
import re

import pytest

from signet.cli import _settings, run
from signet.kube import cluster
from tests.cli.test_settings import COMMANDS


def user_in(done):
    return re.search(r'User "system:serviceaccount:\S+:(\w+)"', done.err)[1]


@pytest.fixture
def config(plane, site, tmp_path):
    """~/.kube/config, with the contexts `current` and `other`, for accounts with those names."""
    names, path = ("current", "other"), tmp_path / ".kube/config"
    content = json.loads(plane.admin_kubeconfig.read_text()) | {
        "current-context": "current",
        "contexts": [{"name": n, "context": {"cluster": "lab", "user": n}} for n in names],
        "users": [{"name": n, "user": {"token": plane.token(site.namespace, n)}} for n in names],
    }
    path.parent.mkdir()
    path.write_text(json.dumps(content))
    return path


@pytest.fixture
def pod(plane, site, config, tmp_path, monkeypatch):
    """We are in a pod of the account `pod`, whose home holds `config`."""
    (tmp_path / "token").write_text(plane.token(site.namespace, "pod"))
    (tmp_path / "ca.crt").write_bytes(plane.ca_file.read_bytes())
    (tmp_path / "namespace").write_text(site.namespace)
    monkeypatch.setattr(cluster, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG")


def agent_once(site):
    return [word for word in site.agent_command("--once") if not word.startswith("--kubeconfig")]


def test_every_command_that_takes_a_kubeconfig_takes_a_context():
    flags = [{flag for option in c.params for flag in option.opts} for c in COMMANDS.values()]
    assert {"--context" in taken for taken in flags if "--kubeconfig" in taken} == {True}


def test_a_context_is_chosen_before_or_after_its_file(signet, config):
    file, context = f"--kubeconfig={config}", "--context=other"
    assert user_in(signet("host", "list", file)) == "current"
    assert user_in(signet("host", "list", file, context)) == "other"
    assert user_in(signet("host", "list", context, file)) == "other"


def test_the_issuer_looks_its_context_up(signet, site, config):
    done = signet(*site.issuer_command(f"--kubeconfig={config}", "--context=absent"))
    assert (done.status, "no context is named 'absent'" in done.err) == (2, True)


def test_in_a_pod_an_operator_gets_the_file_and_a_daemon_the_pods_account(signet, site, pod):
    assert user_in(signet("host", "list")) == "current"
    assert user_in(signet(*agent_once(site))) == "pod"
    assert user_in(signet(*agent_once(site), "--context=other")) == "other"


@pytest.mark.parametrize("content", [None, "", "current-context: ''"])
def test_an_operator_with_no_context_gets_the_pods_account(signet, site, config, pod, content):
    config.unlink() if content is None else config.write_text(content)
    done = signet("policy", "status")
    assert (user_in(done), f'in the namespace "{site.namespace}"' in done.err) == ("pod", True)


def test_an_operator_with_a_file_does_not_get_the_pods_namespace(signet, config, pod):
    assert 'namespace "signet-system"' in signet("policy", "status", f"--kubeconfig={config}").err


def test_an_issuer_with_a_file_keeps_its_records_in_its_pods_namespace(site, pod):
    with run.command.make_context("run", site.issuer_command()[1:]):
        assert _settings.home_namespace(None) == site.namespace
