"""Reading the CA: every root in its certificate file, each with its key."""

import re
from datetime import datetime
from pathlib import Path
from typing import Self

import attrs

from signet.ca.keys import Keys
from signet.ca.pkcs11.uri import Pkcs11Uri
from signet.errors import SignetError, about
from signet.pki import pem
from signet.pki.authority import Authority, check_root, dates, fingerprint, is_in_date, short_name
from signet.runtime import files

# Notes above the PEM blocks of ca.crt, as RFC 7468 §5.2 allows. They name a compromised root, a
# root that the operator dropped, and the proof of a compromise (ca/revocation.py).
REPLACES, DROPS, REVOCATION = "Replaces: ", "Drops: ", "Revocation: "
_NOTE = re.compile(
    f"(?:{REPLACES}|{DROPS})[0-9a-f]{{64}}|{REVOCATION}[0-9a-f]{{64}} [0-9a-f]{{128}}"
)


@attrs.frozen
class CaFiles:
    """Where the CA is, and what was read from there."""

    certificate_path: Path
    key_source: Path | Pkcs11Uri
    certificates: bytes
    keys: bytes = attrs.field(repr=False)

    @classmethod
    def read(cls, certificate_path: Path, key_source: Path | Pkcs11Uri) -> Self:
        certificates = files.read(certificate_path)
        keys = files.read(key_source) if isinstance(key_source, Path) else str(key_source).encode()
        return cls(certificate_path, key_source, certificates, keys)


@attrs.frozen
class Keyring:
    """The CA as loaded: each root with its key, and what ca.crt says of removed roots."""

    authorities: dict[str, Authority]  # By fingerprint, oldest first.
    replaces: frozenset[str] = frozenset()
    drops: frozenset[str] = frozenset()
    revocations: dict[str, str] = attrs.field(factory=dict)  # Proofs, by fingerprint.

    @classmethod
    def parse(cls, ca: CaFiles) -> Self:
        """A key with no root is ignored: a killed `rotate` can leave one."""
        with about(ca.certificate_path):
            roots = pem.certificates(ca.certificates)
            for root in roots:
                check_root(root)
        authorities = {}
        with about(ca.key_source):
            keys = Keys.parse(ca.keys)
            for root in roots:
                if not (authority := keys.pair_with(root)):
                    raise SignetError(
                        f"not the key for root {short_name(root)} in {ca.certificate_path};"
                        " restore both files from the same backup"
                    )
                authorities[fingerprint(root)] = authority
        notes = notes_in(ca.certificates)

        def after(lead: str) -> frozenset[str]:
            return frozenset(note.removeprefix(lead) for note in notes if note.startswith(lead))

        return cls(
            authorities, after(REPLACES), after(DROPS), dict(map(str.split, after(REVOCATION)))
        )

    def outlasts(self, moment: datetime) -> bool:
        return any(each.root.not_valid_after_utc > moment for each in self.authorities.values())

    def first_in_date(self, now: datetime) -> Authority:
        for authority in self.authorities.values():
            if is_in_date(authority.root, now):
                return authority
        raise SignetError(
            f"the CA is out of date: it is {dates(authority.root, now)};"
            " check the clock, then run `signet rotate`"
        )


def notes_in(certificates: bytes) -> set[str]:
    return set(_NOTE.findall(certificates.decode("latin-1")))
