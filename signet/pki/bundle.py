"""The roots that a workload trusts."""

from datetime import datetime
from typing import Self

import attrs
from cryptography import x509

from signet.errors import SignetError
from signet.pki import pem
from signet.pki.authority import dates, extension, is_in_date, is_signed_by

# The ConfigMap in which the shipped manifests, and hosts, look for the bundle.
BUNDLE_NAME, BUNDLE_KEY = "interlink-trust-bundle", "ca-bundle.pem"


class UntrustedError(SignetError):
    """No valid root in the bundle signed the leaf."""


@attrs.frozen
class Bundle:
    """The CA certificates of a trust bundle, which may hold others' roots beside ours."""

    roots: tuple[x509.Certificate, ...]

    @classmethod
    def parse(cls, text: bytes) -> Self:
        roots = tuple(dict.fromkeys(filter(is_authority, pem.readable_certificates(text))))
        if not roots:
            raise SignetError("holds no CA certificate; use the CA's bundle.pem")
        return cls(roots)

    @property
    def own_roots(self) -> list[x509.Certificate]:
        """The roots whose expiry we check: the Ed25519 ones, or all if there are none."""
        return list(filter(has_profile_key, self.roots)) or list(self.roots)

    def out_of_date(self, now: datetime) -> list[x509.Certificate]:
        return [root for root in self.own_roots if not is_in_date(root, now)]

    def check_dates(self, now: datetime) -> None:
        if (stale := self.out_of_date(now)) == self.own_roots:
            newest = max(stale, key=lambda root: root.not_valid_after_utc)
            raise SignetError(
                f"every root has expired or is not yet valid (the newest is {dates(newest, now)});"
                " check the clock, then fetch the current bundle"
            )

    def root_of(self, leaf: x509.Certificate, now: datetime) -> x509.Certificate:
        """RFC 5280 §6.1, for a path of one: the profile has no intermediates."""
        self.check_dates(now)
        for root in self.roots:
            if is_in_date(root, now) and is_signed_by(leaf, root):
                return root
        raise UntrustedError(
            "the certificate is not signed by a valid root in the trust bundle;"
            " check that the bundle is this issuer's, and up to date"
        )


def has_profile_key(certificate: x509.Certificate) -> bool:
    """Signet's roots are all Ed25519, so a root with any other key is someone else's."""
    return certificate.public_key_algorithm_oid == x509.PublicKeyAlgorithmOID.ED25519


def is_authority(certificate: x509.Certificate) -> bool:
    """RFC 5280 §4.2.1.9 and §4.2.1.3."""
    constraints = extension(certificate, x509.BasicConstraints)
    usage = extension(certificate, x509.KeyUsage)
    return bool(constraints and constraints.ca and (usage is None or usage.key_cert_sign))
