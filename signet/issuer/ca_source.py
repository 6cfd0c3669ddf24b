"""Follows the CA's files, so that a new Secret needs no restart."""

from collections.abc import Callable

import trio

from signet.ca.keyring import CaFiles, Keyring
from signet.ca.pkcs11_uri import TokenError
from signet.errors import SignetError, about
from signet.issuer.duty import Duty
from signet.pki.authority import Authority
from signet.runtime.changes import Cell
from signet.runtime.clock import Clock
from signet.runtime.trouble import Trouble

# Contents are compared on a timer: a change notification can be lost.
LOOK_SECONDS = 4


class CaSource(Duty):
    def __init__(self, read: Callable[[], CaFiles], clock: Clock) -> None:
        """Fails unless the files hold a CA that can sign now, or name a token that is at fault."""
        self.keyring: Cell[Keyring | None] = Cell(None)
        self.first: Cell[Authority | None] = Cell(None)
        self.refusal = Trouble("CA update refused")
        self._read = read
        self._clock = clock
        self._files: CaFiles | None = None
        try:
            self._adopt(files := read(), self._parse(files))
        except TokenError as error:
            # To exit would be to try a wrong PIN at each restart, until the token locks.
            self.refusal.report(error)

    def problem(self) -> str | None:
        return None if self.keyring.value else self.refusal.cause

    async def run(self) -> None:
        while True:
            await trio.sleep(LOOK_SECONDS)
            try:
                files, keyring = self._read(), self.keyring.value
                if files != self._files or not keyring:
                    # In a thread, since the keys may be in a token.
                    keyring = await trio.to_thread.run_sync(
                        self._parse, files, abandon_on_cancel=True
                    )
                self._adopt(files, keyring)
                self.refusal.clear()
            except SignetError as error:
                self.refusal.report(error)

    def _parse(self, files: CaFiles) -> Keyring:
        keyring = Keyring.parse(files)
        with about(files.certificate_path):
            keyring.first_in_date(self._clock())
        return keyring

    def _adopt(self, files: CaFiles, keyring: Keyring) -> None:
        self._files = files
        self.keyring.set(keyring)
        self.first.set(keyring.first_in_date(self._clock()))
