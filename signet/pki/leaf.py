"""The one leaf profile (X.509-SVID): asking for it, building it and checking it."""

from datetime import datetime, timedelta

import attrs
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding

from signet.errors import SignetError
from signet.pki.authority import Authority, dates, extension, is_in_date, key_usage
from signet.pki.bundle import Bundle
from signet.pki.names import SpiffeId
from signet.pki.refusal import Reason, Refusal

USAGES = ("digital signature", "server auth", "client auth")
MIN_LIFETIME_SECONDS = 600  # The least that the API server lets a CSR ask for.

_NO_SUBJECT = x509.Name([])
_FIXED: tuple[x509.Extension[x509.ExtensionType], ...] = tuple(
    x509.Extension(value.oid, critical, value)
    for value, critical in (
        (x509.BasicConstraints(ca=False, path_length=None), True),
        (key_usage(signs_certificates=False), True),
        (x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH, x509.OID_CLIENT_AUTH]), False),
    )
)


def request_for(identity: SpiffeId, key: Ed25519PrivateKey) -> bytes:
    request = x509.CertificateSigningRequestBuilder(_NO_SUBJECT, [_name(identity)])
    return request.sign(key, algorithm=None).public_bytes(Encoding.PEM)


def build(
    authority: Authority,
    identity: SpiffeId,
    public_key: Ed25519PublicKey,
    not_before: datetime,
    lifetime: timedelta,
) -> x509.Certificate:
    root = authority.root
    if not_before + lifetime > root.not_valid_after_utc:
        raise Refusal(
            Reason.ISSUANCE,
            f"the certificate would outlive its CA, which ends {root.not_valid_after_utc:%FT%TZ}",
        )
    key_id = x509.SubjectKeyIdentifier.from_public_key(public_key)
    return x509.CertificateBuilder(
        issuer_name=root.subject,
        subject_name=_NO_SUBJECT,
        public_key=public_key,
        serial_number=x509.random_serial_number(),  # RFC 5280 §4.1.2.2: up to 20 octets.
        not_valid_before=not_before,
        not_valid_after=not_before + lifetime,
        extensions=_extensions(identity, key_id, root),
    ).sign(authority.key, algorithm=None)


@attrs.frozen
class Svid:
    """A workload's X.509-SVID: its leaf certificate and private key."""

    key: Ed25519PrivateKey = attrs.field(repr=False, eq=False)
    leaf: x509.Certificate

    def check(self, identity: SpiffeId, lifetime: timedelta, bundle: Bundle, now: datetime) -> None:
        """Raise unless this is exactly what was asked for, and good now."""
        leaf = self.leaf
        if not is_in_date(leaf, now):
            raise SignetError(f"the certificate is {dates(leaf, now)}; check both clocks")
        check_profile(leaf, identity, bundle.root_of(leaf, now))
        granted = leaf.not_valid_after_utc - leaf.not_valid_before_utc
        _require(
            {
                "hold our key": leaf.public_key() == self.key.public_key(),
                f"last {lifetime.total_seconds():.0f} seconds": granted == lifetime,
            }
        )


def check_profile(leaf: x509.Certificate, identity: SpiffeId, root: x509.Certificate) -> None:
    # RFC 5280 §4.2.1.2 leaves the method of the key identifier to the issuer.
    key_id = extension(leaf, x509.SubjectKeyIdentifier) or x509.SubjectKeyIdentifier(b"")
    ed25519 = x509.SignatureAlgorithmOID.ED25519
    _require(
        {
            f"name {identity} alone": _name(identity) in leaf.extensions,
            "have an empty subject": leaf.subject == _NO_SUBJECT,
            "have the profile's extensions and no other": (
                set(leaf.extensions) == set(_extensions(identity, key_id, root))
            ),
            "have an Ed25519 key": leaf.public_key_algorithm_oid == ed25519,
            "have an Ed25519 signature": leaf.signature_algorithm_oid == ed25519,
            "have a positive serial number of at most 20 octets": 0 < leaf.serial_number < 2**159,
            "end before its CA does": leaf.not_valid_after_utc <= root.not_valid_after_utc,
        }
    )


def _require(rules: dict[str, bool]) -> None:
    for rule, holds in rules.items():
        if not holds:
            raise SignetError(f"the certificate must {rule}; check who signs for this signer")


def _name(identity: SpiffeId) -> x509.Extension[x509.ExtensionType]:
    name = x509.SubjectAlternativeName([x509.UniformResourceIdentifier(str(identity))])
    # RFC 5280 §4.2.1.6: the subject is empty, so the SAN must be critical.
    return x509.Extension(name.oid, True, name)


def _extensions(
    identity: SpiffeId, key_id: x509.SubjectKeyIdentifier, root: x509.Certificate
) -> list[x509.Extension[x509.ExtensionType]]:
    # RFC 5280 §4.2.1.2: copied, not computed, since the CA may have used another method.
    root_id = extension(root, x509.SubjectKeyIdentifier)
    authority_id = x509.AuthorityKeyIdentifier(root_id.digest if root_id else None, None, None)
    return [
        _name(identity),
        *_FIXED,
        x509.Extension(key_id.oid, False, key_id),
        x509.Extension(authority_id.oid, False, authority_id),
    ]
