from contextlib import suppress

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from signet.errors import SignetError
from signet.pki import pem
from signet.pki.authority import check_root
from signet.pki.bundle import Bundle
from signet.runtime.clock import now
from tests.pki.certificates import new_authority
from tests.pki.requests import KEY, POINT, as_pem
from tests.support import mutations

ROOTS = [new_authority(now()).root, new_authority(now()).root]
TEXT = pem.of_certificates(ROOTS)
HABITS = [
    lambda text: text.replace(b"\n", b"\r\n"),
    lambda text: b"\xef\xbb\xbf" + text,
    lambda text: text.replace(b"\n", b"\n\n"),
    lambda text: text.replace(b"\n", b" \t\n    "),
    lambda text: text.replace(b"\n", b" "),
    lambda text: text.replace(b"-----BEGIN", "Racine \u00e9mise - 2030\n-----BEGIN".encode()),
    lambda text: text.rstrip(),
]


@given(st.lists(st.sampled_from(HABITS), max_size=4))
def test_a_file_as_people_save_it_reads_like_a_clean_one(habits):
    text = TEXT + pem.of_key(KEY)
    for habit in habits:
        text = habit(text)
    assert pem.certificates(text) == ROOTS
    assert [key.public_key() for key in pem.private_keys(text)] == [KEY.public_key()]


@given(mutations(ROOTS[0].public_bytes(serialization.Encoding.DER)))
def test_a_damaged_certificate_is_an_error_and_never_a_crash_or_a_new_root(der):
    with suppress(SignetError):
        [root] = Bundle.parse(as_pem(der, "CERTIFICATE")).roots
        check_root(root)
        assert root == ROOTS[0]


def test_a_key_from_the_rust_implementation_is_read():
    prefix = bytes.fromhex("3051020101300506032b657004220420")
    version_2 = prefix + KEY.private_bytes_raw() + bytes.fromhex("812100") + POINT
    assert pem.private_keys(as_pem(version_2, "PRIVATE KEY"))[0].public_key() == KEY.public_key()


def private(key, encryption):
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (pem.certificates, b"", "no PEM block"),
        (pem.certificates, TEXT.decode().encode("utf-16"), "must be UTF-8"),
        (pem.certificates, pem.of_key(KEY), "a block of PRIVATE KEY"),
        (pem.certificates, TEXT[:-40], "block 2 is damaged or cut short"),
        (pem.certificates, TEXT.replace(b"\n", b"!\n", 2), "block 1 is damaged"),
        # One bit makes it an X448 key, of the wrong length.
        (pem.private_keys, pem.of_key(KEY).replace(b"K2Vw", b"K2Vv"), "block 1 is damaged"),
        (pem.private_keys, private(KEY, serialization.BestAvailableEncryption(b"x")), "ENCRYPTED"),
        (
            pem.ed25519_keys,
            private(ec.generate_private_key(ec.SECP256R1()), serialization.NoEncryption()),
            "not Ed25519",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_names_the_cause(read, text, cause):
    with pytest.raises(SignetError, match=cause):
        read(text)
