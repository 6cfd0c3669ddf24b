import base64
import hashlib
import re
import secrets
import string

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from signet.errors import SettingError
from signet.host.code import ALPHABET, PairingCode, fingerprint_of

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32)).public_key()
codes = st.builds(
    PairingCode,
    st.text(ALPHABET, min_size=16, max_size=16),
    st.text(ALPHABET, min_size=13, max_size=13),
)


def test_a_code_is_six_groups_of_five_and_never_the_same():
    spelled = {PairingCode.new(KEY).spelled() for _ in range(50)}
    assert len(spelled) == 50
    assert all(re.fullmatch(r"\w{5}(-\w{5}){5}", text) for text in spelled)


def test_the_fingerprint_is_the_first_80_bits_of_the_keys_sha256():
    key_info = bytes.fromhex("302a300506032b6570032100") + KEY.public_bytes_raw()
    standard = base64.b32encode(hashlib.sha256(key_info).digest()[:10]).decode()
    to_crockford = str.maketrans("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", ALPHABET)
    assert fingerprint_of(KEY) == standard.translate(to_crockford)


@given(codes, st.sampled_from(["-", "", " ", " - ", "\N{EN DASH}", "\r\n"]), st.sampled_from("Il"))
def test_case_separators_and_look_alikes_make_no_difference(code, separator, one):
    typed = code.spelled().lower().replace("0", "O").replace("1", one).replace("v", "u")
    assert PairingCode.parse(typed.replace("-", separator)) == code


@given(codes, st.integers(0, 29), st.integers(1, 31))
def test_any_one_wrong_character_is_noticed(code, place, shift):
    typed = list(code.spelled().replace("-", ""))
    typed[place] = ALPHABET[(ALPHABET.index(typed[place]) + shift) % 32]
    with pytest.raises(SettingError, match="typing mistake"):
        PairingCode.parse("".join(typed))


@given(st.text(string.printable, max_size=29) | st.text("!_é", min_size=30, max_size=30))
def test_other_text_is_refused_and_not_repeated(text):
    with pytest.raises(SettingError, match=r"^a pairing code has 30 letters and digits; [a-z ]+$"):
        PairingCode.parse(text)


@pytest.mark.parametrize("guess", ["", "0" * 12, "0" * 14, "0" * 12 + "1", "\ud800"])
def test_only_the_secret_is_admitted(guess):
    code = PairingCode("1" * 16, "0" * 13)
    assert code.admits("0" * 13)
    assert not code.admits(guess)


def test_the_secret_is_compared_in_constant_time(monkeypatch):
    compared = []
    monkeypatch.setattr(secrets, "compare_digest", lambda *pair: compared.extend(pair))
    PairingCode("1" * 16, "SECRET").admits("GUESS")
    assert sorted(compared) == [b"GUESS", b"SECRET"]


def test_printing_a_code_by_accident_does_not_show_it():
    code = PairingCode.new(KEY)
    assert code.secret not in f"{code} {code!r}"
