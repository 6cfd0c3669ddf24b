"""The leaf (an X.509-SVID) of either profile: asking for it, building it and checking it."""

from datetime import datetime, timedelta

import attrs
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from signet.errors import SettingError, SignetError
from signet.pki import keys
from signet.pki.authority import Authority, dates, extension, is_in_date, key_usage
from signet.pki.bundle import Bundle
from signet.pki.names import DEFAULT_CLUSTER_DOMAIN, SpiffeId, cluster_domain
from signet.pki.profile import Profile
from signet.pki.refusal import Reason, Refusal

USAGES = ("digital signature", "server auth", "client auth")
MIN_LIFETIME_SECONDS = 600  # The least that the API server lets a CSR ask for.

_MAX_COMMON_NAME = 64  # RFC 5280 A.1: ub-common-name.
_NO_SUBJECT = x509.Name([])
_FIXED: tuple[x509.Extension[x509.ExtensionType], ...] = tuple(
    x509.Extension(value.oid, critical, value)
    for value, critical in (
        (x509.BasicConstraints(ca=False, path_length=None), True),
        (key_usage(signs_certificates=False), True),
        (x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH, x509.OID_CLIENT_AUTH]), False),
    )
)


def request_for(identity: SpiffeId, key: keys.PrivateKey) -> bytes:
    request = x509.CertificateSigningRequestBuilder(_NO_SUBJECT, [_names(identity, ())])
    digest = None if isinstance(key, Ed25519PrivateKey) else SHA256()
    return request.sign(key, digest).public_bytes(Encoding.PEM)


def build(
    authority: Authority,
    identity: SpiffeId,
    public_key: keys.PublicKey,
    not_before: datetime,
    lifetime: timedelta,
    dns_names: tuple[str, ...] = (),
) -> x509.Certificate:
    """The service profile has the account's `dns_names`, and the default profile has none."""
    root = authority.root
    if not_before + lifetime > root.not_valid_after_utc:
        raise Refusal(
            Reason.ISSUANCE,
            f"the certificate would outlive its CA, which ends {root.not_valid_after_utc:%FT%TZ}",
        )
    key_id = x509.SubjectKeyIdentifier.from_public_key(public_key)
    return x509.CertificateBuilder(
        issuer_name=root.subject,
        subject_name=_subject(dns_names),
        public_key=public_key,
        serial_number=x509.random_serial_number(),  # RFC 5280 §4.1.2.2: up to 20 octets.
        not_valid_before=not_before,
        not_valid_after=not_before + lifetime,
        extensions=_extensions(identity, dns_names, key_id, root),
    ).sign(authority.key, algorithm=None)


@attrs.frozen
class Svid:
    """A workload's X.509-SVID: its leaf certificate and private key."""

    key: keys.PrivateKey = attrs.field(repr=False, eq=False)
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
    """Raise unless the leaf is on the profile that its type of key gets."""
    key = leaf.public_key()
    profile = keys.profile_of(key)
    dns_names = _expected_dns_names(leaf, identity) if profile is Profile.SERVICE else ()
    subject = _subject(dns_names)
    # RFC 5280 §4.2.1.2 leaves the method of the key identifier to the issuer.
    key_id = extension(leaf, x509.SubjectKeyIdentifier) or x509.SubjectKeyIdentifier(b"")
    key_info = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    ed25519 = x509.SignatureAlgorithmOID.ED25519
    _require(
        {
            "have an Ed25519 key, or a P-256 key with its point uncompressed": (
                profile is not None and key_info in leaf.tbs_certificate_bytes
            ),
            f"name {', '.join([str(identity), *dns_names])} alone": (
                _names(identity, dns_names) in leaf.extensions
            ),
            f"have the subject {subject.rfc4514_string()}"
            if subject
            else "have an empty subject": (leaf.subject == subject),
            "have the profile's extensions and no other": (
                set(leaf.extensions) == set(_extensions(identity, dns_names, key_id, root))
            ),
            "have an Ed25519 signature": leaf.signature_algorithm_oid == ed25519,
            "have a positive serial number of at most 20 octets": 0 < leaf.serial_number < 2**159,
            "end before its CA does": leaf.not_valid_after_utc <= root.not_valid_after_utc,
        }
    )


def _require(rules: dict[str, bool]) -> None:
    for rule, holds in rules.items():
        if not holds:
            raise SignetError(f"the certificate must {rule}; check who signs for this signer")


def dns_names_in(leaf: x509.Certificate) -> list[str]:
    names = extension(leaf, x509.SubjectAlternativeName)
    return names.get_values_for_type(x509.DNSName) if names else []


def _expected_dns_names(leaf: x509.Certificate, identity: SpiffeId) -> tuple[str, ...]:
    """Only the issuer is told the cluster domain. So any valid one will do, read from the leaf."""
    last = "".join(dns_names_in(leaf)[-1:])
    account = identity.account
    try:
        domain = cluster_domain(last.removeprefix(f"*.{account.name}.{account.namespace}.svc."))
    except SettingError:
        domain = DEFAULT_CLUSTER_DOMAIN  # The names cannot match; the error shows what would.
    try:
        return account.dns_names(domain)
    except Refusal as refusal:
        raise SignetError(refusal.detail) from None


def _has_subject(dns_names: tuple[str, ...]) -> bool:
    return bool(dns_names) and len(dns_names[0]) <= _MAX_COMMON_NAME


def _subject(dns_names: tuple[str, ...]) -> x509.Name:
    if not _has_subject(dns_names):
        return _NO_SUBJECT
    return x509.Name([x509.NameAttribute(x509.OID_COMMON_NAME, dns_names[0])])


def _names(identity: SpiffeId, dns_names: tuple[str, ...]) -> x509.Extension[x509.ExtensionType]:
    uri = x509.UniformResourceIdentifier(str(identity))
    names = x509.SubjectAlternativeName([uri, *map(x509.DNSName, dns_names)])
    # RFC 5280 §4.2.1.6: the SAN must be critical if the subject is empty, and otherwise should not.
    return x509.Extension(names.oid, not _has_subject(dns_names), names)


def _extensions(
    identity: SpiffeId,
    dns_names: tuple[str, ...],
    key_id: x509.SubjectKeyIdentifier,
    root: x509.Certificate,
) -> list[x509.Extension[x509.ExtensionType]]:
    # RFC 5280 §4.2.1.2: copied, not computed, since the CA may have used another method.
    root_id = extension(root, x509.SubjectKeyIdentifier)
    authority_id = x509.AuthorityKeyIdentifier(root_id.digest if root_id else None, None, None)
    return [
        _names(identity, dns_names),
        *_FIXED,
        x509.Extension(key_id.oid, False, key_id),
        x509.Extension(authority_id.oid, False, authority_id),
    ]
