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
    """No root in the bundle vouches for the leaf."""


@attrs.frozen
class Bundle:
    roots: tuple[x509.Certificate, ...]

    @classmethod
    def parse(cls, text: bytes) -> Self:
        roots = tuple(dict.fromkeys(filter(is_authority, pem.certificates(text))))
        if not roots:
            raise SignetError("holds no CA certificate; use the CA's bundle.pem")
        return cls(roots)

    def out_of_date(self, now: datetime) -> list[x509.Certificate]:
        return [root for root in self.roots if not is_in_date(root, now)]

    def check_dates(self, now: datetime) -> None:
        if len(self.out_of_date(now)) == len(self.roots):
            newest = max(self.roots, key=lambda root: root.not_valid_after_utc)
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


def is_authority(certificate: x509.Certificate) -> bool:
    """RFC 5280 §4.2.1.9 and §4.2.1.3."""
    constraints = extension(certificate, x509.BasicConstraints)
    usage = extension(certificate, x509.KeyUsage)
    return bool(constraints and constraints.ca and (usage is None or usage.key_cert_sign))
