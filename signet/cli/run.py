"""`signet run`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from signet.ca.keyring import CaFiles
from signet.ca.pkcs11.uri import SCHEME, Pkcs11Uri
from signet.cli import _allowlist, _settings
from signet.cli._settings import ADDRESS, OPTIONAL_ADDRESS, PATH, Parsed, example, setting
from signet.errors import SettingError
from signet.issuer.service import Issuer, Settings
from signet.issuer.signing.review import Rules
from signet.kube import cluster
from signet.kube.cluster import Selection
from signet.kube.pod_request import MIN_POD_LIFETIME_SECONDS
from signet.pki.leaf import MIN_LIFETIME_SECONDS
from signet.runtime import files, lifecycle
from signet.runtime.address import Address


def _key_source(text: str) -> Path | Pkcs11Uri:
    return Pkcs11Uri.parse(text) if text.lower().startswith(SCHEME) else files.path_from(text)


@click.command(
    "run",
    epilog=example(
        "signet run --trust-domain example.com --allow-service-account workloads:web \\",
        "  --ca-certificate ca/ca.crt --ca-private-key ca/ca.key",
    ),
)
@setting(
    "--trust-domain",
    "SIGNET_TRUST_DOMAIN",
    "The SPIFFE trust domain.",
    type=_settings.TRUST_DOMAIN,
    required=True,
)
@_allowlist.settings
@setting(
    "--ca-certificate",
    "SIGNET_CA_CERTIFICATE",
    "The CA's certificate, PEM.",
    type=PATH,
    default="/var/run/signet-ca/ca.crt",
)
@setting(
    "--ca-private-key",
    "SIGNET_CA_PRIVATE_KEY",
    "Its key: a PKCS #8 PEM file, or a pkcs11: URI.",
    type=Parsed("path|uri", _key_source),
    default="/var/run/signet-ca/ca.key",
)
@_settings.signer_name
@setting(
    "--max-ttl-seconds",
    "SIGNET_MAX_TTL_SECONDS",
    "The longest interval that may be requested.",
    type=click.IntRange(MIN_LIFETIME_SECONDS, _settings.MAX_SECONDS),
    default=86400,
)
@setting(
    "--health-address",
    "SIGNET_HEALTH_ADDRESS",
    "Serves /healthz and /readyz.",
    type=ADDRESS,
    default="0.0.0.0:8080",
)
@setting(
    "--metrics-address",
    "SIGNET_METRICS_ADDRESS",
    "Serves /metrics.",
    type=OPTIONAL_ADDRESS,
    default="none",
)
@setting(
    "--publish-bundle",
    "SIGNET_PUBLISH_BUNDLE",
    "Keep the trust bundle in a ConfigMap of this name, wherever an account is allowed.",
    type=_settings.NAME,
)
@setting(
    "--rotation-overlap-seconds",
    "SIGNET_ROTATION_OVERLAP_SECONDS",
    "How long a new root is published before it signs.",
    type=click.IntRange(1, _settings.MAX_SECONDS),
    default=86400,
)
@setting(
    "--pod-certificates",
    "SIGNET_POD_CERTIFICATES",
    "Also sign PodCertificateRequests, and keep a ClusterTrustBundle.",
    is_flag=True,
)
@_settings.state_namespace
@_settings.kubeconfig
def command(
    trust_domain: str,
    ca_certificate: Path,
    ca_private_key: Path | Pkcs11Uri,
    signer_name: str,
    max_ttl_seconds: int,
    health_address: Address,
    metrics_address: Address | None,
    publish_bundle: str | None,
    rotation_overlap_seconds: int,
    pod_certificates: bool,
    state_namespace: str | None,
    kubeconfig: Selection,
    **allowlist: Any,
) -> None:
    """Run the issuer: review requests, and sign those that pass."""
    if pod_certificates and max_ttl_seconds < MIN_POD_LIFETIME_SECONDS:
        raise SettingError(
            f"a pod certificate must last {MIN_POD_LIFETIME_SECONDS} s or more;"
            " raise --max-ttl-seconds, or leave --pod-certificates out"
        )
    home = _settings.home_namespace(state_namespace)
    settings = Settings(
        rules=Rules(signer_name, trust_domain, max_ttl_seconds),
        allowlist_source=_allowlist.source(home, **allowlist),
        read_ca=partial(CaFiles.read, ca_certificate, ca_private_key),
        health_address=health_address,
        metrics_address=metrics_address,
        state_namespace=home,
        publish_bundle=publish_bundle,
        rotation_overlap_seconds=rotation_overlap_seconds,
        pod_certificates=pod_certificates,
        cluster=cluster.find(kubeconfig),
    )
    lifecycle.run_until_stopped(Issuer(settings).run)
