from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signet.ca.pkcs11.uri import HsmAddress, Pkcs11Uri
from signet.errors import SettingError
from tests.support import mutations

QUERY = "?module-path=/lib/p11.so&pin-source=file:/run/pin"


@pytest.mark.parametrize("pin", ["file:/run/pin", "file:///run/pin", "/run/pin"])
def test_a_uri_is_read(pin):
    text = f"pkcs11:token=Our%20CA;id=%00%ffa;type=private?pin-source={pin}&module-path=/lib/p11.so"
    address = HsmAddress(Path("/lib/p11.so"), Path("/run/pin"), (("token", "Our CA"),))
    assert Pkcs11Uri.parse(text) == Pkcs11Uri(address, id=b"\0\xffa")


@given(st.text(), st.none() | st.text(), st.none() | st.binary())
def test_a_uri_survives_being_written(token, label, key_id):
    uri = Pkcs11Uri(HsmAddress(Path("/a b&c"), Path("/p?n"), (("token", token),)), label, key_id)
    assert Pkcs11Uri.parse(str(uri)) == uri


@given(mutations(f"pkcs11:token=a;object=b;id=%01{QUERY}".encode()))
def test_a_mangled_uri_is_an_error_and_never_a_crash(text):
    with suppress(SettingError):
        uri = Pkcs11Uri.parse(text.decode("latin-1"))
        assert Pkcs11Uri.parse(str(uri)) == uri


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file:s3cret", "begins with pkcs11:"),
        (f"pkcs11:token=a{QUERY}&pin-value=s3cret", "must not stand in the URI"),
        (f"pkcs11:s3cret{QUERY}", "name=value"),
        (f"pkcs11:token=a;token=b{QUERY}", "'token' is repeated"),
        (f"pkcs11:slot-id=1{QUERY}", "not supported"),
        (f"pkcs11:type=cert{QUERY}", "type=private"),
        ("pkcs11:token=a?module-path=p11.so&pin-source=/pin", "absolute paths"),
        ("pkcs11:token=a?module-path=/p11.so&pin-source=s3cret", "absolute paths"),
    ],
)
def test_a_bad_uri_is_refused_without_repeating_a_pin(text, cause):
    with pytest.raises(SettingError, match=cause) as refused:
        Pkcs11Uri.parse(text)
    assert "s3cret" not in str(refused.value)
