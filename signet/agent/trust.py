"""The trust bundle's file. If an update is unusable, the last good version stays in force."""

from functools import partial
from pathlib import Path

from signet.errors import SignetError, about
from signet.pki.authority import dates, short_name
from signet.pki.bundle import Bundle
from signet.runtime import files, log
from signet.runtime.changes import Observable
from signet.runtime.clock import Clock
from signet.runtime.error_log import ThrottledErrorLog


class TrustFile:
    """Follows --ca-bundle, and publishes each usable version as `bundle`."""

    def __init__(self, path: Path, clock: Clock) -> None:
        """Fails unless the file holds a root that is valid now."""
        self._path = path
        self._clock = clock
        self._error_log = ThrottledErrorLog("bundle update refused")
        self._file = files.ChangeDetector(partial(files.read, path))
        with self._file.changed() as text:
            self.bundle = Observable(self._parse(text or b""))

    def refresh(self) -> None:
        try:
            with self._file.changed() as text:
                if text is not None:
                    self.bundle.set(self._parse(text))
            self._error_log.clear()
        except SignetError as error:
            self._error_log.report(error)

    def _parse(self, text: bytes) -> Bundle:
        now = self._clock()
        with about(self._path):
            bundle = Bundle.parse(text)
            bundle.check_dates(now)
        for root in bundle.out_of_date(now):
            subject = root.subject.rfc4514_string()
            log.warning(
                "root out of date", root=short_name(root), subject=subject, dates=dates(root, now)
            )
        return bundle
