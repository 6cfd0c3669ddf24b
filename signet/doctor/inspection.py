"""Explains certificates, requests, and the directories that hold them. No key is ever shown."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import attrs
from cryptography import x509

from signet.agent import directory as identity_files
from signet.ca import directory as ca_files
from signet.ca.keys import Keys
from signet.errors import SignetError, about, printable
from signet.pki import keys, pem
from signet.pki import leaf as leaves
from signet.pki.authority import check_root, dates, extension, is_in_date, serial, short_name
from signet.pki.bundle import BUNDLE_KEY, Bundle, has_profile_key, is_authority
from signet.pki.names import DEFAULT_CLUSTER_DOMAIN, SpiffeId
from signet.pki.pkcs10 import Pkcs10
from signet.pki.profile import Profile
from signet.pki.refusal import Refusal
from signet.runtime import files
from signet.runtime.clock import timestamp

_BUNDLE_NAMES = (BUNDLE_KEY, ca_files.BUNDLE)


@attrs.define
class Item:
    """One certificate or request in a report: what it is, and what is wrong with it."""

    kind: str
    facts: dict[str, str | int | bool] = attrs.field(factory=dict)
    problems: list[str] = attrs.field(factory=list)

    @contextmanager
    def checking(self) -> Iterator[None]:
        try:
            yield
        except (SignetError, Refusal) as error:
            self.problems.append(printable(str(error)))


def inspect(path: Path, bundle_file: Path | None, now: datetime) -> list[Item]:
    """What is at the path. If that cannot be read, one item says why."""
    try:
        with files.explained("read", path, "check the path and its permissions"):
            return _inspect(path, bundle_file, now)
    except SignetError as error:
        return [Item("unreadable", problems=[printable(str(error))])]


def _inspect(path: Path, bundle_file: Path | None, now: datetime) -> list[Item]:
    names = {entry.name for entry in path.iterdir()} if path.is_dir() else set()
    if identity_files.CERTIFICATE in names:
        return _identity_directory(path, bundle_file or _bundle_near(path), now)
    if ca_files.CERTIFICATE in names:
        return _ca_directory(path, now)
    if path.is_dir():
        raise SignetError(f"{path} holds neither tls.crt nor ca.crt; name a file in it")
    text = files.read(path)
    if b"CERTIFICATE REQUEST-----" in text:
        return [_request(text)]
    if b"PRIVATE KEY-----" in text and b"CERTIFICATE-----" not in text:
        raise SignetError(f"{path} is a key; inspect its directory to see whether it matches")
    return _pem_file(path, text, bundle_file or _bundle_near(path.parent), now)


def _pem_file(path: Path, text: bytes, bundle_file: Path | None, now: datetime) -> list[Item]:
    with about(path):
        # If none can be read, the strict reader says why.
        certificates = pem.readable_certificates(text) or pem.certificates(text)
    holds_our_root = any(has_profile_key(c) and is_authority(c) for c in certificates)
    items = []
    for certificate in certificates:
        if holds_our_root and not _may_be_ours(certificate):
            items.append(Item("other certificate", _names(certificate)))
        elif is_authority(certificate):
            items.append(_root(certificate, now))
        else:
            key_file = path if b"PRIVATE KEY-----" in text else None
            items.append(_leaf(certificate, key_file, bundle_file, now))
    return items


def _may_be_ours(certificate: x509.Certificate) -> bool:
    """A leaf of the service profile has another type of key, but an Ed25519 root signed it."""
    signed_as_ours = certificate.signature_algorithm_oid == x509.SignatureAlgorithmOID.ED25519
    return has_profile_key(certificate) or (signed_as_ours and not is_authority(certificate))


def _identity_directory(path: Path, bundle_file: Path | None, now: datetime) -> list[Item]:
    certificate = _certificates(path / identity_files.CERTIFICATE)[0]
    item = _leaf(certificate, path / identity_files.KEY, bundle_file, now)
    _check_private(item, path / identity_files.KEY)
    return [item]


def _ca_directory(path: Path, now: datetime) -> list[Item]:
    key_file, bundle_file, items = path / ca_files.KEY, path / ca_files.BUNDLE, []
    for root in _certificates(path / ca_files.CERTIFICATE):
        items.append(item := _root(root, now))
        with item.checking():
            check_root(root)
            _note_key(item, key_file, bool(files.parse(key_file, Keys.parse).pair_with(root)))
            _check_private(item, key_file)
        with item.checking():
            if bundle_file.exists() and root not in files.parse(
                bundle_file, pem.readable_certificates
            ):
                raise SignetError(f"{bundle_file} lacks this root; copy ca.crt over it")
    return items


def _root(root: x509.Certificate, now: datetime) -> Item:
    return _dated(Item("root", _names(root)), root, now)


def _names(certificate: x509.Certificate) -> dict[str, str | int | bool]:
    subject = printable(certificate.subject.rfc4514_string())
    return {"name": short_name(certificate), "subject": subject}


def _leaf(
    leaf: x509.Certificate, key_file: Path | None, bundle_file: Path | None, now: datetime
) -> Item:
    names = extension(leaf, x509.SubjectAlternativeName)
    uri = ", ".join(names.get_values_for_type(x509.UniformResourceIdentifier)) if names else "none"
    item = Item("certificate", {"identity": printable(uri), "serial": serial(leaf)})
    if keys.profile_of(leaf.public_key()) is Profile.SERVICE:
        dns_names = ", ".join(map(printable, leaves.dns_names_in(leaf))) or "none"
        item.facts |= {"profile": Profile.SERVICE.value, "dns_names": dns_names}
    _dated(item, leaf, now)
    if key_file:
        with item.checking():
            key = files.parse(key_file, pem.private_keys)[0]
            _note_key(item, key_file, key.public_key() == leaf.public_key())
    item.facts["chain"] = (
        "not verified" if bundle_file else "not checked, nor the profile; give --ca-bundle"
    )
    with item.checking():
        identity = SpiffeId.parse(uri)
        if bundle_file:
            root = files.parse(bundle_file, Bundle.parse).root_of(leaf, now)
            item.facts["chain"] = f"signed by root {short_name(root)} in {bundle_file}"
            leaves.check_profile(leaf, identity, root)
    return item


def _request(text: bytes) -> Item:
    item = Item("request")
    with item.checking():
        key, uri = Pkcs10.from_pem(text).key_and_uri(allow_p256=True)
        item.facts["identity"] = printable(uri)
        account = SpiffeId.parse(uri).account
        if keys.profile_of(key) is Profile.SERVICE:
            item.facts["profile"] = "service, which needs an issuer with --service-profile"
            account.dns_names(DEFAULT_CLUSTER_DOMAIN)
    return item


def _dated(item: Item, certificate: x509.Certificate, now: datetime) -> Item:
    item.facts |= {
        "not_before": timestamp(certificate.not_valid_before_utc),
        "not_after": timestamp(certificate.not_valid_after_utc),
        "seconds_left": max(0, int((certificate.not_valid_after_utc - now).total_seconds())),
    }
    if not is_in_date(certificate, now):
        item.problems.append(f"out of date: it is {dates(certificate, now)}")
    return item


def _note_key(item: Item, key_file: Path, matches: bool) -> None:
    item.facts["key_matches"] = matches
    if not matches:
        item.problems.append(f"{key_file} is not its key; both must come from the same place")


def _check_private(item: Item, key_file: Path) -> None:
    if key_file.exists() and key_file.stat().st_mode & 0o004:
        item.problems.append(f"anyone can read {key_file}; `chmod o-r` it")


def _bundle_near(directory: Path) -> Path | None:
    places = (directory, directory.absolute().parent)
    return next(filter(os.path.isfile, (p / name for p in places for name in _BUNDLE_NAMES)), None)


def _certificates(path: Path) -> list[x509.Certificate]:
    return files.parse(path, pem.certificates)
