"""`signet enroll`."""

from functools import partial
from pathlib import Path

import attrs
import click

from signet.cli import _settings
from signet.cli._cluster import in_cluster
from signet.cli._report import report
from signet.cli._settings import PATH, Parsed, example, setting
from signet.errors import SettingError
from signet.host.code import PairingCode
from signet.host.operator.client import Endpoint
from signet.host.operator.enrollment import Enrolled, Enrollment, current_operator_ca
from signet.host.spec import HostSpec
from signet.kube.client import Api
from signet.kube.cluster import Selection
from signet.pki.authority import serial
from signet.runtime import clock, files


@click.command(
    "enroll",
    epilog=example(
        "signet enroll 192.0.2.7 --code 7Q2MX-K4V9D-1B8TZ-HC3RW-6NF0P-YG5AS --config host.toml"
    ),
)
@click.argument("address", type=Parsed("address", Endpoint.parse))
@setting(
    "--code",
    "SIGNET_ENROLL_CODE",
    "The pairing code on the host's console.",
    type=Parsed("code", PairingCode.parse),
)
@setting(
    "--insecure",
    None,
    "Give the token to whoever answers: for a host with --enrollment open.",
    is_flag=True,
)
@setting(
    "--config",
    None,
    "TOML with the host's name, trust_domain, namespace and service_account.",
    type=PATH,
    required=True,
)
@setting(
    "--operator-ca",
    None,
    "Lets holders of this CA's client certificates see and reset the host remotely.",
    type=PATH,
)
@setting(
    "--timeout-seconds",
    None,
    "How long to wait for the token, and for each certificate.",
    type=click.IntRange(1, _settings.MAX_SECONDS),
    default=30,
)
@_settings.state_namespace
@_settings.kubeconfig
@_settings.yes
@_settings.as_json
def command(
    address: Endpoint,
    code: PairingCode | None,
    insecure: bool,
    config: Path,
    operator_ca: Path | None,
    timeout_seconds: int,
    state_namespace: str | None,
    kubeconfig: Selection,
    yes: bool,
    as_json: bool,
) -> None:
    """Give a machine outside the cluster an identity.

    ADDRESS is where `signet agent` waits on it; the port is 7443 unless given.
    """
    if bool(code) == insecure:
        raise SettingError("give --code, or else --insecure for a host with --enrollment open")
    spec = HostSpec.read(config)
    operators = files.parse(operator_ca, current_operator_ca) if operator_ca else None

    async def enroll(api: Api) -> Enrolled:
        return await Enrollment(
            api=api,
            address=address,
            code=code,
            spec=spec,
            issuer_namespace=_settings.home_namespace(state_namespace),
            operator_ca=operators,
            timeout_seconds=timeout_seconds,
            confirm=partial(_confirm, yes=yes),
        ).run()

    _report(in_cluster(kubeconfig, enroll), spec, as_json)


def _confirm(warning: str, *, yes: bool) -> None:
    click.echo(warning, err=True)
    _settings.confirm("Go on?", yes=yes)


def _report(done: Enrolled, spec: HostSpec, as_json: bool) -> None:
    facts = attrs.asdict(done.token) | {
        "identity": str(spec.identity),
        "serial": serial(done.leaf),
        "expires": clock.timestamp(done.leaf.not_valid_after_utc),
        "replaced": [token.id for token in done.replaced],
    }
    text = (
        "Enrolled {name} as {identity}\n"
        "  certificate  {serial}, until {expires}\n"
        "  token        Secret {namespace}/{secret}\n"
        "  fingerprint  {fingerprint}".format_map(facts)
    )
    for token in done.replaced:
        text += f"\nRevoked its earlier token, Secret {token.namespace}/{token.secret}"
    report(facts, text, as_json)
