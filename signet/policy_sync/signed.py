"""Git's signed objects, taken apart as gitformat-signature(5) describes. Pure.

git's own verify commands would let the object choose the program that judges it, and the date at
which its key is judged. Here nothing but an SSH signature is a signature.
"""

import base64
import re
from typing import Self

import attrs

from signet.errors import SignetError
from signet.policy.revision import unbase64

_BEGIN = b"-----BEGIN SSH SIGNATURE-----\n"
_ARMOUR = re.compile(_BEGIN + rb"([A-Za-z0-9+/=\r\n]{1,65536})-----END SSH SIGNATURE-----\s*")
_TAG_HEAD = re.compile(rb"object ([0-9a-f]{40}|[0-9a-f]{64})\ntype commit\ntag ([^\n]+)\n")
_COMMIT_HEAD = re.compile(rb"tree ([0-9a-f]+)\n(?:parent [0-9a-f]+\n)*author ")
# An object may be signed once for each hash. No signature covers any of these headers.
_SIGNATURE_HEADER = re.compile(rb"^(gpgsig|gpgsig-sha256) (.*\n(?: .*\n)*)", re.MULTILINE)
_OTHER_KINDS = {b"-----BEGIN PGP ": "an OpenPGP", b"-----BEGIN SIGNED MESSAGE": "an X.509"}
_PREAMBLE = b"SSHSIG\0\0\0\1"  # OpenSSH's PROTOCOL.sshsig; the signer's key comes next.


class NotGenuineError(SignetError):
    """A tag or commit has no trusted signature. Its text completes "the tag ..."."""


@attrs.frozen
class Signed:
    """The bytes of a tag or commit that a signature covers, and that signature, unverified."""

    payload: bytes
    signature: bytes
    key: str  # As in a .pub file. It is only a claim until the signature is verified.

    @classmethod
    def of(cls, payload: bytes, signature: bytes) -> Self:
        for begin, kind in _OTHER_KINDS.items():
            if signature.startswith(begin):
                raise NotGenuineError(f"has {kind} signature, and only SSH signatures count")
        armour = _ARMOUR.fullmatch(signature)
        blob = unbase64(armour[1]) if armour else b""
        key = first_string(blob.removeprefix(_PREAMBLE))
        if not blob.startswith(_PREAMBLE) or not re.fullmatch(rb"[!-~]+", first_string(key)):
            raise NotGenuineError("has no SSH signature")
        return cls(payload, signature, f"{first_string(key).decode()} {_base64(key)}")


@attrs.frozen
class SignedTag:
    """The name and the commit that are written inside a tag, and its signature."""

    name: str
    commit: str
    signed: Signed


def parse_tag(raw: bytes) -> SignedTag:
    start = raw.rfind(b"\n-----BEGIN ") + 1
    payload, _ = _split_signature_headers(raw[:start])
    signed = Signed.of(payload, raw[start:])
    if not (head := _TAG_HEAD.match(raw)):
        raise NotGenuineError("does not name a commit")
    return SignedTag(head[2].decode(errors="replace"), head[1].decode(), signed)


def parse_commit(raw: bytes) -> Signed:
    # To git, the parents end at the first other header, so a signature among them would hide some.
    if not (head := _COMMIT_HEAD.match(raw)):
        raise NotGenuineError("has another header between its tree and its author")
    payload, signatures = _split_signature_headers(raw)
    wanted = b"gpgsig" if len(head[1]) == 40 else b"gpgsig-sha256"
    folded = b"".join(value for name, value in signatures if name == wanted)
    return Signed.of(payload, folded.replace(b"\n ", b"\n"))


def _split_signature_headers(raw: bytes) -> tuple[bytes, list[tuple[bytes, bytes]]]:
    """An object without its signature headers, and their names and values."""
    end = raw.find(b"\n\n") + 1 or len(raw)
    headers, message = raw[:end], raw[end:]
    return _SIGNATURE_HEADER.sub(b"", headers) + message, _SIGNATURE_HEADER.findall(headers)


def first_string(wire: bytes) -> bytes:
    """RFC 4251 §5: a length of four bytes, then that many. Empty if they are not all there."""
    end = 4 + int.from_bytes(wire[:4])
    return wire[4:end] if end <= len(wire) else b""


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
