"""Logged-in sessions with an HSM. Every call here may block.

In PKCS #11 a module is the vendor's library, and a token is one device or partition behind it.
"""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import pkcs11
import trio

from signet.ca.pkcs11.uri import HsmAddress, HsmError
from signet.runtime import bearer

T = TypeVar("T")


def in_session(address: HsmAddress, action: Callable[[pkcs11.Session], T]) -> T:
    # A module may share OpenSSL with us and leave errors in the thread's queue, as SoftHSM does.
    # The next TLS read on that thread would fail, so the call gets another thread.
    results: SimpleQueue[Any] = SimpleQueue()
    module = _module(address.module)
    trio.lowlevel.start_thread_soon(lambda: module.call(address, action), results.put)
    try:
        result: T = results.get().unwrap()
    except pkcs11.PinIncorrect:
        raise HsmError(f"the HSM refused the PIN; mend {address.pin_file}") from None
    except (pkcs11.PKCS11Error, RuntimeError) as error:
        raise HsmError(
            f"the PKCS #11 module {address.module} failed: {str(error) or type(error).__name__};"
            " check the module, that its configuration is readable, and its token"
        ) from error
    return result


class _Module:
    """One vendor's library and its sessions. Reinitialising it ends them all: hence one lock."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._known: set[HsmAddress] = set()
        self._sessions: dict[HsmAddress, pkcs11.Session] = {}
        self._refused_pins: dict[HsmAddress, str] = {}

    def call(self, address: HsmAddress, action: Callable[[pkcs11.Session], T]) -> T:
        """If the session has been lost, it is opened again, once."""
        with self._lock:
            if address in self._known:
                with suppress(pkcs11.PKCS11Error, HsmError):
                    return action(self._session(address))
            pin = self._pin(address)
            self._known.add(address)
            self._sessions.clear()
            pkcs11.lib(str(self._path)).reinitialize()  # Also finds a token that has come back.
            return action(self._open(address, pin))

    def _session(self, address: HsmAddress) -> pkcs11.Session:
        return self._sessions.get(address) or self._open(address, self._pin(address))

    def _pin(self, address: HsmAddress) -> str:
        pin = bearer.read(address.pin_file, "the URI's pin-source", holds="PIN")
        if pin == self._refused_pins.get(address):  # A few more tries would lock the token.
            raise pkcs11.PinIncorrect
        return pin

    def _open(self, address: HsmAddress, pin: str) -> pkcs11.Session:
        present = list(pkcs11.lib(str(self._path)).get_tokens())
        tokens = [token for token in present if _matches(token, address)]
        if len(tokens) != 1:
            labels = ", ".join(filter(None, (token.label for token in present))) or "none"
            raise HsmError(
                f"{len(tokens)} tokens in {self._path} match the URI (present: {labels});"
                " attach the token, and name it with token= or serial="
            )
        [token] = tokens
        same = (s for s in self._sessions.values() if s.token.slot.slot_id == token.slot.slot_id)
        try:
            is_writable = not token.flags & pkcs11.TokenFlag.WRITE_PROTECTED
            self._sessions[address] = next(same, None) or token.open(is_writable, user_pin=pin)
        except pkcs11.PinIncorrect:
            self._refused_pins[address] = pin
            raise
        return self._sessions[address]


_module = functools.cache(_Module)


def _matches(token: pkcs11.Token, address: HsmAddress) -> bool:
    actual = {
        "token": token.label,
        "manufacturer": token.manufacturer_id,
        "model": token.model,
        "serial": token.serial.decode(errors="replace"),
    }
    return all(actual[name].strip() == wanted for name, wanted in address.attributes)
