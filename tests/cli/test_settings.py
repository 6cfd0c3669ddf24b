"""Help, settings and the one-line errors of the commands."""

import os
import re
import signal
from datetime import timedelta

import click
import pytest
from cryptography import x509

from lab import CHECKOUT
from signet import __version__, cli
from signet.cli import run
from signet.pki import pem
from tests.pki.certificates import altered
from tests.support import replace_ca


def leaves(command, path=()):
    if not isinstance(command, click.Group):
        return {path: command}
    context = click.Context(command)
    return {
        found: leaf
        for name in command.list_commands(context)
        for found, leaf in leaves(command.get_command(context, name), (*path, name)).items()
    }


COMMANDS = leaves(cli.signet)


def test_version_and_the_list_of_commands(signet):
    assert signet("--version") == (0, f"signet {__version__}\n", "")
    assert signet().status == 2
    assert all(f"\n  {path[0]} " in signet("--help").out for path in COMMANDS)
    assert "No such command '_settings'" in signet("_settings").err


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_has_an_example_and_each_variable_and_default(signet, path):
    shown = " ".join(signet(*path, "--help").out.split())
    assert f"signet {' '.join(path)}" in shown.partition("Example:")[2]
    for option in COMMANDS[path].params:
        assert (option.envvar or "") in shown
        if type(option.default) in (str, int):
            assert str(option.default) in shown.replace("- ", "-")


def test_every_command_but_the_daemons_can_report_as_json():
    silent = [path for path, c in COMMANDS.items() if "as_json" not in {o.name for o in c.params}]
    assert silent == [("agent",), ("policy", "sync"), ("run",)]


def test_every_setting_is_documented():
    docs = "".join(page.read_text() for page in (CHECKOUT / "docs").glob("*.md"))
    options = [o for c in COMMANDS.values() for o in c.params if isinstance(o, click.Option)]
    names = {name for option in options for name in (*option.opts, option.envvar) if name}
    assert {name for name in names if not re.search(rf"{name}(?![\w-])", docs)} == set()


def test_variables_are_read_as_people_type_them_and_a_flag_wins(monkeypatch):
    typed = {
        "SIGNET_TRUST_DOMAIN": "\ufeffexample.com\r\n",
        "SIGNET_ALLOW_SERVICE_ACCOUNTS": " a:b, c:d\n",
        "SIGNET_CA_CERTIFICATE": "/ca.crt ",
        "SIGNET_SIGNER_NAME": " ",
        "SIGNET_POD_CERTIFICATES": "True\n",
        "SIGNET_MAX_TTL_SECONDS": "700",
    }
    for name, value in typed.items():
        monkeypatch.setenv(name, value)
    read = run.command.make_context("run", ["--max-ttl-seconds=800"]).params
    assert (read["trust_domain"], read["signer_name"]) == ("example.com", "example.com/signet")
    assert (read["allow_service_account"], str(read["ca_certificate"])) == (
        ("a:b, c:d",),
        "/ca.crt",
    )
    assert (read["pod_certificates"], read["max_ttl_seconds"]) == (True, 800)


def one_line(done, status):
    assert done.status == status
    [line] = done.err.splitlines()
    return line


def test_a_missing_setting_names_its_flag_and_variable(signet):
    line = one_line(signet("run"), 2)
    assert "--trust-domain" in line
    assert "SIGNET_TRUST_DOMAIN" in line


@pytest.mark.parametrize(
    ("command", "flags", "status", "cause"),
    [
        ("issuer", "--trust-domain=spiffe://a", 2, "a bare name"),
        ("issuer", "--signer-name=kubernetes.io/a", 2, "your own domain"),
        ("issuer", "--allow-service-account=web", 2, "<namespace>:<name>"),
        ("issuer", "--max-ttl-seconds=599", 2, "600"),
        ("issuer", "--max-ttl-seconds=3599 --pod-certificates", 2, "3600"),
        ("issuer", "--health-address=8080", 2, "127.0.0.1:8080"),
        ("issuer", "--ca-private-key=/absent", 1, "cannot read /absent"),
        ("issuer", "--ca-certificate=/dev/null", 1, "no PEM block"),
        ("issuer", "--kubeconfig=/dev/null", 2, "current-context"),
        ("agent", "--expiration-seconds=600 --renew-before-seconds=43200", 2, "below 300"),
        ("agent", "--reload-address=0.0.0.0:4192", 2, "loopback"),
        ("agent", "--ca-bundle=/absent", 1, "cannot read /absent"),
        ("agent", "--output-dir=/dev/null/identity", 1, "/dev/null is not a directory"),
    ],
)
def test_a_wrong_setting_or_file_is_one_line(signet, site, command, flags, status, cause):
    arguments = getattr(site, f"{command}_command")(*flags.split())
    assert cause in one_line(signet(*arguments), status)


@pytest.mark.parametrize(
    "flag", ["--common-name= ", f"--common-name={'é' * 33}", "--validity-days=0"]
)
def test_bootstrap_refuses_a_wrong_setting_before_it_writes(signet, tmp_path, flag):
    assert flag.partition("=")[0] in one_line(
        signet("bootstrap", "--output-dir", tmp_path, flag), 2
    )
    assert list(tmp_path.iterdir()) == []


def test_the_issuer_does_not_start_with_an_expired_ca(signet, site):
    replace_ca(site, timedelta(minutes=1))
    assert "out of date" in one_line(signet(*site.issuer_command()), 1)


def test_sigterm_in_the_middle_of_bootstrap_leaves_nothing(signet, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", lambda *_: signal.raise_signal(signal.SIGTERM))
    done = signet("bootstrap", "--output-dir", tmp_path)
    assert (done.status, list(tmp_path.iterdir())) == (1, [])


@pytest.mark.parametrize("flag", ["--ca-private-key", "--ca-certificate", "--kubeconfig"])
def test_a_key_in_place_of_its_path_is_not_repeated(signet, site, flag):
    key = (site.ca_dir / "ca.key").read_text()
    line = one_line(signet(*site.issuer_command(f"{flag}={key}")), 2)
    assert "not its content" in line
    assert key.splitlines()[1] not in line


def test_the_shell_completes_commands_and_paths(signet, monkeypatch):
    monkeypatch.setenv("_SIGNET_COMPLETE", "bash_complete")
    for typed, offered in (("signet ro", "plain,rotate"), ("signet rotate --ca-dir k", "file,k")):
        monkeypatch.setenv("COMP_WORDS", typed)
        monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
        assert signet().out.strip() == offered


def test_the_issuer_does_not_start_with_a_ca_off_the_profile(signet, site):
    root, key = site.authority.root, site.authority.key
    unlimited = altered(root, key, adding=x509.BasicConstraints(True, None), critical=True)
    (site.ca_dir / "ca.crt").write_bytes(pem.of_certificates([unlimited]))
    assert "path length 0" in one_line(signet(*site.issuer_command()), 1)
