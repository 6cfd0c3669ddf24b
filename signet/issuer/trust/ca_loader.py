"""Follows the CA's files, so that a new Secret needs no restart."""

from collections.abc import Callable
from functools import partial

import trio

from signet.ca.keyring import CaFiles, Keyring
from signet.ca.keys import uris_in
from signet.ca.pkcs11.uri import HsmError
from signet.errors import about
from signet.issuer.runnable import Runnable
from signet.issuer.signing.signer import ROTATE, in_thread
from signet.pki.authority import Authority, short_name
from signet.runtime.changes import Observable
from signet.runtime.clock import Clock
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.files import ChangeDetector
from signet.runtime.retry import Backoff, reconcile_forever

# Contents are compared on a timer: a change notification can be lost.
LOOK_SECONDS = 4


class CaLoader(Runnable):
    """Keeps the last CA that was good."""

    def __init__(self, read: Callable[[], CaFiles], clock: Clock) -> None:
        """Fails unless the files hold a CA that can sign now, or name a token."""
        self.keyring: Observable[Keyring | None] = Observable(None)
        self.first: Observable[Authority | None] = Observable(None)
        self.refusal = ThrottledErrorLog("CA update refused")
        self._files = ChangeDetector(read)
        self._clock = clock
        self._one_thread = trio.CapacityLimiter(1)  # A call that hangs keeps it.
        with about((files := read()).key_source):
            is_in_hsm = bool(uris_in(files.keys))
        if not is_in_hsm:  # An HSM may hang, so it is opened only once the probes are served.
            self._adopt(files, Keyring.parse(files))

    def not_ready_reason(self) -> str | None:
        return None if self.keyring.value else self.refusal.cause or "still opening the token"

    def remedy(self) -> str:
        """For an issuer with no journal, whose first root ends soon."""
        first, keyring = self.first.value, self.keyring.value
        if first and keyring and keyring.outlasts(first.root.not_valid_after_utc):
            return (
                "give every workload the new bundle.pem, then run"
                f" `signet rotate --drop {short_name(first.root)}`"
            )
        return ROTATE

    async def run(self) -> None:
        if not self.keyring.value:
            try:
                await self._load()
            except HsmError as error:
                # To exit would be to try a wrong PIN at each restart, until the token locks.
                self.refusal.report(error)
        await trio.sleep(LOOK_SECONDS)
        await reconcile_forever(
            self._load, self.refusal, policy=Backoff(LOOK_SECONDS, LOOK_SECONDS)
        )

    async def _load(self) -> float:
        with self._files.changed() as files:
            if files:
                self._adopt(files, await in_thread(partial(Keyring.parse, files), self._one_thread))
            elif keyring := self.keyring.value:  # A root may have expired since the last look.
                self.first.set(keyring.first_in_date(self._clock()))
        return LOOK_SECONDS

    def _adopt(self, files: CaFiles, keyring: Keyring) -> None:
        with about(files.certificate_path):
            first = keyring.first_in_date(self._clock())
        self.keyring.set(keyring)
        self.first.set(first)
