"""Requests with one or two elements changed, and the lengths around them kept right."""

from tests.pki import requests as r

URI = "spiffe://example.com/ns/shop/sa/web"
OIDS = [
    *(r.SAN, r.BASIC_CONSTRAINTS, r.EXTENSION_REQUEST, r.CHALLENGE_PASSWORD),
    *map(r.oid, ["", "80", "2a8001", "2a81", "ff7f", "2a" * 63, "2a" * 64]),
    *(r.oid(f"{before}{top}{'ff' * 17}7f") for before in ("", "2a") for top in ("83", "84")),
]
TAGS = ["1f1e", "1f1f", "1f801f", "bf8100", "1f8fffffff7f", "1f9080808000", "1f81"]
ODD = [
    *OIDS,
    *(bytes.fromhex(f"{tag}00") for tag in TAGS),
    *(r.TRUE, r.FALSE, r.NULL, r.ED25519, r.COMMON_NAME, r.uri(URI), r.uri(""), r.san(r.uri(URI))),
    *(r.attribute(r.CHALLENGE_PASSWORD, r.NULL), r.attribute(r.EXTENSION_REQUEST), r.asking_for()),
    *map(bytes.fromhex, ["0000", "010101", "0200", "020101", "02020000", "0300", "030100"]),
    *map(bytes.fromhex, ["030101", "03020101", "03020102", "03020800", "2303030100", "2400"]),
    *map(bytes.fromhex, ["3000", "3100", "308100", "30800000", "3084ffffffff", "30", "1f1f"]),
]


def mutant(random):
    """A request in DER, signed after it was changed. `random` is a `random.Random`."""
    uri = URI + "x" * random.choice([0, 0, random.randrange(300)])
    extension = (0x30, [r.SAN, *random.choice([[r.TRUE], []]), (0x04, [(0x30, [r.uri(uri)])])])
    attribute = (0x30, [r.EXTENSION_REQUEST, (0x31, [(0x30, [extension])])])
    attributes = random.choice([[attribute]] * 3 + [[]])
    key = (0x30, [r.ED25519, r.der(0x03, b"\0", r.POINT)])
    info = (0x30, [b"\x02\x01\x00", (0x30, []), key, (0xA0, attributes)])
    for _ in range(random.choice([0, 1, 1, 1, 2])):
        _change(random.choice(list(_lists(info))), random)
    signed = _encoded(info)
    outer = [signed, r.ED25519, r.der(0x03, b"\0", r.KEY.sign(signed))]
    if random.random() < 0.2:
        _change(outer, random)
    return r.sequence(*map(_encoded, outer))


def _lists(node):
    if isinstance(node, tuple):
        yield node[1]
        for child in node[1]:
            yield from _lists(child)


def _change(members, random):
    at = random.randrange(len(members) + 1)
    old = _encoded(members[at]) if at < len(members) else r.NULL
    where, odd = random.randrange(len(old)), random.choice(ODD)
    flipped = old[:where] + bytes([old[where] ^ 1 << random.randrange(8)]) + old[where + 1 :]
    members[at : at + 1] = random.choice([[], [odd], [odd, old], [old, old], [flipped]])


def _encoded(node):
    return r.der(node[0], *map(_encoded, node[1])) if isinstance(node, tuple) else node
