"""A revision of the policy: its commit, and who signed it."""

import base64
import enum
import hashlib
import re

import attrs

from signet.errors import SettingError, printable


class Mode(enum.StrEnum):
    """What must be signed before a revision is accepted: the value of --policy-require."""

    SIGNED_TAG = "signed-tag"
    SIGNED_COMMIT = "signed-commit"
    NONE = "none"


def commit_id(text: str) -> str:
    # Whoever controls the server could make another commit answer to a name or a short ID.
    if not re.fullmatch("[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", text):
        raise SettingError(
            f"'{printable(text, 80)}' is not a commit ID;"
            " give all its digits, from `git rev-parse` in a clone that you trust"
        )
    return text.lower()


@attrs.frozen
class AllowedSigner:
    """A name from the signers file, and its SSH public key as in a .pub file."""

    principal: str
    key: str

    def __str__(self) -> str:
        return f"{printable(self.principal, 100)} ({fingerprint(self.key)})"


@attrs.frozen
class Revision:
    """A commit, with the tag and the signer that it was accepted for."""

    commit: str = attrs.field(converter=commit_id)
    tag: str | None = None
    signer: AllowedSigner | None = None  # None: it was accepted without a signature.

    def __str__(self) -> str:
        tag = f" ({printable(self.tag, 100)})" if self.tag else ""
        return f"{self.commit}{tag}"


def fingerprint(key: str) -> str:
    """As `ssh-keygen -l` shows it."""
    digest = hashlib.sha256(unbase64(key.partition(" ")[2].encode(errors="replace"))).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"


def unbase64(text: bytes) -> bytes:
    """Empty if it is not base64."""
    try:
        return base64.b64decode(text)
    except ValueError:
        return b""
