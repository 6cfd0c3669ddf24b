"""The credential in place: whether it is good, when it is due, and replacing it."""

import hashlib
import random
from datetime import datetime, timedelta

from signet.agent import schedule
from signet.agent.output import Output
from signet.agent.requester import Requester
from signet.agent.settings import Settings
from signet.agent.trust import TrustFile
from signet.errors import SignetError
from signet.kube.client import Api
from signet.pki import pem
from signet.pki.authority import BACKDATE, dates, is_in_date, serial
from signet.pki.leaf import Svid
from signet.runtime import log
from signet.runtime.clock import Clock, timestamp

# When a root is withdrawn every agent needs a new leaf. They ask within this long.
UNTRUSTED_SPREAD = timedelta(seconds=4)


class SvidRotator:
    """Holds the workload's credential, and keeps a valid one in the identity directory."""

    def __init__(self, settings: Settings, api: Api, clock: Clock) -> None:
        self.output = Output(settings.output_dir)
        self.trust = TrustFile(settings.bundle_file, clock)
        self.credential: Svid | None = None
        self._settings = settings
        self._clock = clock
        self._requester = Requester(api, settings)
        self._unsaved: Svid | None = None  # Issued to us, but the disk refused it.
        self._due_at = clock()
        self._fault: str | None = "no credential yet"
        self.trust.bundle.follow(self._check_again)

    def resume(self) -> None:
        """Keep what an earlier agent installed, if it is good for these settings."""
        try:
            if stored := self.output.load():
                self._check(stored)
                self._hold(stored, "kept", not_before=self._clock())
        except SignetError as error:
            log.info("replacing the stored credential", cause=str(error))

    def problem(self) -> str | None:
        return self._credential_problem() or self.output.problem

    def seconds_until_due(self) -> float:
        """By the wall clock, which goes on during a suspend, and may be stepped either way."""
        if not self.credential or not is_in_date(self.credential.leaf, now := self._clock()):
            return 0
        return (self._due_at - now).total_seconds()

    def seconds_overdue(self) -> float:
        return max(0, (self._clock() - self._due_at).total_seconds())

    def digest(self) -> str:
        """Changes whenever the proxy has something new to load."""
        leaves = [self.credential.leaf] if self.credential else []
        roots = sorted(pem.of_certificates([root]) for root in self.trust.bundle.value.roots)
        return hashlib.sha256(b"".join([pem.of_certificates(leaves), *roots])).hexdigest()

    async def renew(self) -> None:
        credential, self._unsaved = self._unsaved, None
        if credential:
            self._check(credential)
        else:
            credential, waited = await self._requester.obtain()
            self.trust.look()  # The new leaf may be the first of a new root.
            self._check(credential)
            self._check_skew(credential, timedelta(seconds=waited))
        self._unsaved = credential
        await self.output.install(credential)
        self._unsaved = None
        leaf, now = credential.leaf, self._clock()
        rest = schedule.rest_after_renewal(
            leaf.not_valid_before_utc, leaf.not_valid_after_utc, self._settings.lead, now
        )
        self._hold(credential, "installed", not_before=now + rest)
        self._check_again()  # The bundle may have changed while the disk was busy.

    async def restore(self) -> bool:
        """Lock the directory again, and put the credential back if it is good. True if it did."""
        self.output.lock_again()
        # A write that is under way is of a newer credential.
        if not self.credential or self._credential_problem() or self.output.is_writing:
            return False
        await self.output.install(credential := self.credential)
        self._log("installed", credential)
        return True

    def _credential_problem(self) -> str | None:
        if self.credential and not is_in_date(self.credential.leaf, now := self._clock()):
            return f"the certificate is {dates(self.credential.leaf, now)}"
        return self._fault

    def _hold(self, credential: Svid, event: str, not_before: datetime) -> None:
        leaf = credential.leaf
        # The serial is random, and unlike a fresh draw it is the same after a restart.
        jitter = leaf.serial_number % 2**32 / 2**32
        start, end = leaf.not_valid_before_utc, leaf.not_valid_after_utc
        self._due_at = max(
            not_before, schedule.renewal_time(start, end, self._settings.lead, jitter)
        )
        self.credential, self._fault = credential, None
        self._log(event, credential)

    def _log(self, event: str, credential: Svid) -> None:
        log.info(
            event,
            identity=str(self._settings.identity),
            serial=serial(credential.leaf),
            expires=timestamp(credential.leaf.not_valid_after_utc),
            renews=timestamp(self._due_at),
        )

    def _check(self, credential: Svid) -> None:
        settings = self._settings
        credential.check(
            settings.identity, settings.lifetime, self.trust.bundle.value, self._clock()
        )

    def _check_skew(self, credential: Svid, waited: timedelta) -> None:
        """A leaf that seems old on arrival is taken only when we have nothing better."""
        now = self._clock()
        signed_at = credential.leaf.not_valid_before_utc + BACKDATE
        if now - signed_at > waited + BACKDATE and not self._credential_problem():
            raise SignetError(
                f"the new certificate is {dates(credential.leaf, now)};"
                " this clock is over five minutes ahead of the issuer's, so set both"
            )

    def _check_again(self) -> None:
        self._fault = None if self.credential else self._fault
        try:
            if self.credential:
                self._check(self.credential)
        except SignetError as error:
            self._fault = str(error)
            self._due_at = min(self._due_at, self._clock() + UNTRUSTED_SPREAD * random.random())
