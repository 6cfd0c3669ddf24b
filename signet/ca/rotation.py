"""Changing the roots in a CA directory. After every single write, an issuer can start from it."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path

import attrs
from cryptography import x509

from signet.ca import keys, revocation
from signet.ca.directory import BUNDLE, CERTIFICATE, KEY, MODES, RIVAL
from signet.ca.keyring import DROPS, REPLACES, REVOCATION, CaFiles, Keyring, notes_in
from signet.ca.pkcs11.uri import Pkcs11Uri
from signet.errors import SettingError, SignetError, printable
from signet.pki import pem
from signet.pki.authority import Authority, check_root, fingerprint, short_name
from signet.runtime import files

SHORTEST_NAME = 8


@attrs.frozen
class Successor:
    """How to make a new root."""

    now: datetime
    validity: timedelta
    hsm: Pkcs11Uri | None = None  # By default, wherever the newest key is.


@attrs.frozen
class Change:
    """What a rotation did to the roots, for the command to report."""

    added: x509.Certificate | None
    kept: list[x509.Certificate]
    removed: list[x509.Certificate]
    set_aside: Path | None = None
    lacks_proof: bool = False  # A compromised root's key was not available to sign its revocation.


def add_successor(directory: Path, successor: Successor) -> Change:
    """Add a root. It removes none, since only the cluster knows which root is signing."""
    with _opened(directory) as (old, roots):
        *_, newest = _keyring(directory, roots).authorities.values()
        new = _make(successor, newest.root, keys.uri_of(newest.key))
        _write_keys(directory, old[KEY], keys.encode(new.key))
        _write_roots(directory, [*roots, new.root], old)
    return Change(new.root, kept=roots, removed=[])


def replace_all(directory: Path, successor: Successor) -> Change:
    """Replace every root. It needs no old key, so it also recovers a CA whose key is lost."""
    with _opened(directory) as (old, roots):
        uris = keys.uris_in(old.get(KEY, b""))
        new = _make(successor, roots[-1], uris[-1] if uris else None)
        proofs = _prove_compromised(old.get(KEY, b""), roots)
        notes = [REPLACES + fingerprint(root) for root in roots]
        notes += [f"{REVOCATION}{fingerprint(root)} {proof}" for root, proof in proofs.items()]
        set_aside = _set_aside(directory, old, successor.now)
        _write_keys(directory, old.get(KEY, b""), keys.encode(new.key))
        _write_roots(directory, [new.root], old, notes)
        _write_keys(directory, keys.encode(new.key))
    return Change(new.root, [], roots, set_aside, lacks_proof=len(proofs) < len(set(roots)))


def drop(directory: Path, names: Iterable[str], now: datetime) -> Change:
    """Remove these roots. It needs only the keys of those that stay."""
    with _opened(directory) as (old, roots):
        dropped = list(dict.fromkeys(_named(roots, name) for name in names))
        if not (kept := [root for root in roots if root not in dropped]):
            raise SettingError("that would leave no root; run `signet rotate` to add one first")
        authorities = _keyring(directory, kept).authorities.values()
        set_aside = _set_aside(directory, old, now)
        _write_roots(directory, kept, old, (DROPS + fingerprint(root) for root in dropped))
        _write_keys(directory, *(keys.encode(authority.key) for authority in authorities))
    return Change(None, kept, dropped, set_aside)


def check_directory(directory: Path) -> None:
    if not os.access(directory / CERTIFICATE, os.F_OK):
        raise SignetError(
            f"found no {CERTIFICATE} in {directory}; set --ca-dir to what `signet bootstrap` made"
        )


@contextmanager
def _opened(directory: Path) -> Iterator[tuple[dict[str, bytes], list[x509.Certificate]]]:
    """Locks the directory, and gives its files and its roots."""
    check_directory(directory)
    with files.locked(directory, RIVAL):
        present = {
            name: files.read(directory / name) for name in MODES if (directory / name).exists()
        }
        yield present, files.parse(directory / CERTIFICATE, pem.certificates)


def _keyring(directory: Path, roots: list[x509.Certificate]) -> Keyring:
    ca = CaFiles.read(directory / CERTIFICATE, directory / KEY)
    return Keyring.parse(attrs.evolve(ca, certificates=pem.of_certificates(roots)))


def _prove_compromised(
    key_file: bytes, roots: list[x509.Certificate]
) -> dict[x509.Certificate, str]:
    """A proof for each root whose key is available. A lost key must not stop the rotation."""
    proofs = {}
    for root in roots:
        with suppress(SignetError):
            check_root(root)
            if authority := keys.Keys.parse(key_file).pair_with(root):
                proofs[root] = revocation.prove(authority)
    return proofs


def _make(successor: Successor, newest: x509.Certificate, its_key: Pkcs11Uri | None) -> Authority:
    hsm = successor.hsm or (Pkcs11Uri(its_key.address) if its_key else None)
    return Authority.create(keys.generate(hsm), newest.subject, successor.now, successor.validity)


def _named(roots: list[x509.Certificate], name: str) -> x509.Certificate:
    found = {root for root in roots if fingerprint(root).startswith(name.strip().lower())}
    if len(name) < SHORTEST_NAME or len(found) != 1:
        known = ", ".join(map(short_name, roots))
        raise SettingError(
            f"'{printable(name, 80)}' names no root here; the files hold only {known}"
        )
    return found.pop()


def _set_aside(directory: Path, contents: dict[str, bytes], now: datetime) -> Path:
    with files.writing(directory):
        aside = Path(tempfile.mkdtemp(prefix=f"before-{now:%Y%m%dT%H%M%SZ}-", dir=directory))
        aside.chmod(0o700)
        for name, content in contents.items():
            files.create(aside / name, content, MODES[name])
        files.sync_directory(aside)
        files.sync_directory(directory)
    return aside


def _write_keys(directory: Path, *parts: bytes) -> None:
    files.replace(directory / KEY, b"".join(part.rstrip() + b"\n" for part in parts), MODES[KEY])


def _write_roots(
    directory: Path, roots: list[x509.Certificate], old: dict[str, bytes], added: Iterable[str] = ()
) -> None:
    """Keeps the notes of earlier changes, since the cluster may not have seen those yet."""
    notes = notes_in(old[CERTIFICATE])
    preamble = "".join(f"{line}\n" for line in sorted(notes.union(added))).encode()
    bundle = pem.of_certificates(roots)
    files.replace(directory / CERTIFICATE, preamble + bundle, MODES[CERTIFICATE])
    files.replace(directory / BUNDLE, bundle, MODES[BUNDLE])
