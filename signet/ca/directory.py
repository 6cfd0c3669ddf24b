"""The directory in which an operator keeps the CA."""

import os
import shutil
from datetime import datetime, timedelta
from pathlib import Path

from cryptography import x509

from signet.ca import keys
from signet.ca.pkcs11.uri import Pkcs11Uri
from signet.errors import SignetError
from signet.pki import pem
from signet.pki.authority import Authority
from signet.runtime import files

KEY, CERTIFICATE, BUNDLE = "ca.key", "ca.crt", "bundle.pem"
MODES = {KEY: 0o600, CERTIFICATE: 0o644, BUNDLE: 0o644}
RIVAL = "another signet command"
_STAGING = ".bootstrap"


def bootstrap(
    directory: Path,
    common_name: str,
    validity: timedelta,
    now: datetime,
    hsm: Pkcs11Uri | None = None,
) -> Authority:
    """Make a CA. Nothing is overwritten, and a failure leaves nothing behind."""
    with files.locked(directory, RIVAL), files.writing(directory):
        _clear_staging(directory)
        for name in MODES:
            if os.path.lexists(directory / name):
                raise SignetError(
                    f"{directory / name} exists, and a CA is never overwritten;"
                    " choose another --output-dir, or see `signet rotate`"
                )
        subject = x509.Name([x509.NameAttribute(x509.OID_COMMON_NAME, common_name)])
        authority = Authority.create(keys.generate(hsm), subject, now, validity)
        root = pem.of_certificates([authority.root])
        _publish(directory, {KEY: keys.encode(authority.key), CERTIFICATE: root, BUNDLE: root})
    return authority


def _publish(directory: Path, contents: dict[str, bytes]) -> None:
    staging = directory / _STAGING
    try:
        staging.mkdir()
        staging.chmod(0o700)
        for name, content in contents.items():
            files.create(staging / name, content, MODES[name])
        for name in contents:
            (directory / name).hardlink_to(staging / name)  # Unlike a rename, never overwrites.
        files.sync_directory(directory)
    finally:
        _clear_staging(directory)


def _clear_staging(directory: Path) -> None:
    """Remove the staging directory, and undo an incomplete bootstrap, even a killed one."""
    staging = directory / _STAGING
    if not staging.exists():
        return
    if not all((directory / name).exists() for name in MODES):
        for staged in staging.iterdir():
            published = directory / staged.name
            if published.exists() and published.samefile(staged):
                published.unlink()
    shutil.rmtree(staging)
