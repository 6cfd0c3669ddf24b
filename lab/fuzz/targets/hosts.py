"""What a host is given: a claim, and host.toml."""

import json
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

from lab.fuzz.samples import root
from lab.fuzz.target import Target, rejecting
from signet.host import documents
from signet.host.protocol import Claim
from signet.host.spec import HostSpec
from signet.pki.names import SpiffeId

T = TypeVar("T")

_TOKEN = "correct-horse"


def claim(data: bytes) -> None:
    # A mutation may copy the token to a key or a name, which errors do quote.
    is_in_place = data.count(_TOKEN.encode()) == 1 and f'"token": "{_TOKEN}'.encode() in data
    with rejecting(secret=_TOKEN if is_in_place else None):
        parsed = _from_json(data, Claim)
    assert not (is_in_place and _TOKEN in repr(parsed))
    assert _from_json(documents.to_json(parsed), Claim) == parsed
    assert parsed.cluster().server.scheme == "https"


def host_toml(data: bytes) -> None:
    with NamedTemporaryFile(buffering=0) as file, rejecting():
        file.write(data)
        assignment = HostSpec.read(Path(file.name))
    assert _from_json(documents.to_json(assignment), HostSpec) == assignment
    assert SpiffeId.parse(str(assignment.identity)) == assignment.identity


def _from_json(data: bytes, kind: type[T]) -> T:
    return documents.structure(documents.json_object(data), kind)


def _toml(fields: dict[str, object]) -> bytes:
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items()).encode()


_LEAST: dict[str, object] = {
    "name": "db-01",
    "trust_domain": "example.com",
    "namespace": "shop",
    "service_account": "database",
}
_MOST = _LEAST | {
    "signer_name": "example.com/signet",
    "expiration_seconds": 3600,
    "server": "https://api.example:6443/prefix",
}
_CLAIM = {
    "id": "0123456789abcdef",
    "assignment": _MOST,
    "token": _TOKEN + "." * 100,  # Room for a fault that leaves the secret whole.
    "tls_server_name": "kubernetes",
    "issuer_namespace": "signet-system",
    "bundle": root(1).decode(),
}

CLAIM: Target = {
    claim: [
        json.dumps(_CLAIM | {"server_ca": ca, "operator_ca": ca}).encode()
        for ca in (None, root(2).decode())
    ]
}
HOST_TOML: Target = {
    host_toml: [_toml(fields) for fields in (_LEAST, _MOST, _LEAST | {"server": "[::1]:6443"})]
}
