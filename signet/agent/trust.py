"""The trust bundle's file, of which the last good version stays in force."""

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
        self._text = files.read(path)
        self.bundle = Observable(self._parse(self._text))

    def look(self) -> None:
        try:
            if (text := files.read(self._path)) != self._text:
                self.bundle.set(self._parse(text))
                self._text = text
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
