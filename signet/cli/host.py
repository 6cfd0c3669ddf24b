"""`signet host`."""

from functools import partial
from pathlib import Path
from typing import Any

import attrs
import click
from click.core import ParameterSource

from signet.cli import _host, _settings
from signet.cli._cluster import in_cluster
from signet.cli._report import report, table
from signet.cli._settings import PATH, Parsed, example, group, setting
from signet.errors import SettingError
from signet.host.code import parse_fingerprint
from signet.host.control import LocalHost, RemoteHost
from signet.host.daemon.state import StateDirectory
from signet.host.operator import account, tokens
from signet.host.operator.access import hosts_with_problems
from signet.host.operator.client import Endpoint
from signet.host.protocol import enrollment_id
from signet.host.spec import host_name
from signet.kube.cluster import Selection
from signet.pki.names import Account
from signet.runtime import lifecycle

_which_host = group(
    _host.state_dir,
    _host.output_dir,
    setting(
        "--address",
        None,
        "Another machine, which was enrolled with --operator-ca.",
        type=Parsed("host[:port]", Endpoint.parse),
    ),
    setting(
        "--operator-certificate",
        "SIGNET_OPERATOR_CERTIFICATE",
        "With --address: your client certificate, PEM.",
        type=PATH,
    ),
    setting(
        "--operator-key",
        "SIGNET_OPERATOR_KEY",
        "Its key, unless that is in the same file.",
        type=PATH,
    ),
    setting(
        "--fingerprint",
        None,
        "With --address: the key that the host must have.",
        type=Parsed("text", parse_fingerprint),
        show_default="that of any host in `signet host list`",
    ),
    _settings.kubeconfig,
)
_REMOTE = "--address 192.0.2.7 --operator-certificate me.crt --operator-key me.key"


@click.group("host", epilog=example("signet host list"))
def command() -> None:
    """See, repair, reset and revoke machines outside the cluster."""


@command.command(
    "status", epilog=example("sudo signet host status", f"signet host status {_REMOTE}")
)
@_which_host
@_settings.as_json
def show_status(as_json: bool, **which: Any) -> None:
    """Show who claimed a host, or how to enrol it."""
    found = lifecycle.run(_chosen_host(**which).status)
    facts = {key: value for key, value in attrs.asdict(found).items() if value is not None}
    rows = [(key.removeprefix("is_").replace("_", " "), value) for key, value in facts.items()]
    report(facts, table(rows), as_json)


@command.command("reset", epilog=example("sudo signet host reset", f"signet host reset {_REMOTE}"))
@_which_host
@_settings.yes
@_settings.as_json
def reset_host(yes: bool, as_json: bool, **which: Any) -> None:
    """Wipe a host's claim and credential, to enrol it afresh."""
    plan = lifecycle.run(_chosen_host(**which).plan_reset)
    _settings.confirm(f"Wipe the claim and the credential of {plan.name or 'this host'}?", yes=yes)
    lifecycle.run(plan.run)

    text = "Reset. Once its agent is enrollable, `signet host status` there shows a new code."
    if plan.revoke_command:
        text += f"\nThe old token works until you run:\n  {plan.revoke_command}"
    report({"name": plan.name, "id": plan.id, "revoke_command": plan.revoke_command}, text, as_json)


@command.command("list", epilog=example("signet host list --json"))
@_settings.state_namespace
@_settings.kubeconfig
@_settings.as_json
def list_hosts(state_namespace: str | None, kubeconfig: Selection, as_json: bool) -> None:
    """Show the hosts that have a token, and any permissions that they lack."""
    issuer_namespace = _settings.home_namespace(state_namespace)
    hosts = in_cluster(kubeconfig, lambda api: hosts_with_problems(api, issuer_namespace))
    head = ("NAME", "ACCOUNT", "ENROLLED", "OPENLY", "FINGERPRINT", "ID", "PROBLEM")
    rows = [
        (
            h.name,
            f"{h.namespace}:{h.service_account}",
            h.created,
            h.claimed_openly,
            h.fingerprint,
            h.id,
            problem,
        )
        for h, problem in hosts
    ]
    text = table([head, *rows]) if rows else "No host is enrolled; see `signet enroll --help`."
    report([attrs.asdict(host) | {"problem": problem} for host, problem in hosts], text, as_json)


def _account(text: str) -> Account:
    if text.count(":") != 1:
        raise SettingError("write it as namespace:name, as `signet host list` shows it")
    return Account(*text.split(":"))


@command.command("grant", epilog=example("signet host grant workloads:database"))
@click.argument("name", metavar="ACCOUNT", type=Parsed("namespace:name", _account))
@_settings.kubeconfig
@_settings.as_json
def grant_permissions(name: Account, kubeconfig: Selection, as_json: bool) -> None:
    """Give a service account whichever of a host's permissions it lacks."""
    roles = in_cluster(kubeconfig, lambda api: account.grant_missing(api, name))
    lines = [f"Bound ClusterRole {role} to {name}." for role in roles]
    text = "\n".join(lines) or f"{name} has the permissions that a host needs."
    report({"account": str(name), "granted": roles}, text, as_json)


@command.command("revoke", epilog=example("signet host revoke db-01"))
@click.argument("name", type=Parsed("name", host_name))
@setting(
    "--id",
    None,
    "Only the token of this enrolment, even if the name has been enrolled again.",
    type=Parsed("id", enrollment_id),
)
@_settings.kubeconfig
@_settings.yes
@_settings.as_json
def revoke_host(name: str, kubeconfig: Selection, yes: bool, as_json: bool, **only: str) -> None:
    """Revoke one host's token for good. Its certificate lasts until it expires."""
    token = in_cluster(kubeconfig, lambda api: tokens.only_token(api, name, only["id"]))
    secret = f"Secret {token.namespace}/{token.secret}"
    _settings.confirm(f"Revoke the token in {secret}, so that {name} can renew no more?", yes=yes)
    in_cluster(kubeconfig, token.revoke)
    done = (
        f"Revoked. The token stops working in about 10 s.\n{secret} is now empty. Keep it: it stops"
        " a restore from bringing the token back."
    )
    report(attrs.asdict(token), done, as_json)


def _chosen_host(
    state_dir: Path,
    output_dir: Path,
    address: Endpoint | None,
    operator_certificate: Path | None,
    operator_key: Path | None,
    fingerprint: str | None,
    kubeconfig: Selection,
) -> LocalHost | RemoteHost:
    if address:
        enrolled = partial(in_cluster, kubeconfig, tokens.enrolled)
        return RemoteHost.at(address, operator_certificate, operator_key, fingerprint, enrolled)
    # With these flags, --address was forgotten, and we would reset the wrong machine. Their
    # variables may be set for good, so those do not count.
    source_of = click.get_current_context().get_parameter_source
    for name in ("fingerprint", "operator_certificate", "operator_key"):
        if source_of(name) == ParameterSource.COMMANDLINE:
            flag = name.replace("_", "-")
            raise SettingError(f"--{flag} is for another machine; give its --address")
    return LocalHost(StateDirectory(state_dir), output_dir)
