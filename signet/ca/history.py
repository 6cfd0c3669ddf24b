"""The life of each root: seen, published, signing, dropped. Pure; replicas share it as JSON."""

import json
from collections.abc import Container
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Self

import attrs
import cattrs
from cattrs.preconf.json import make_converter

from signet.ca.keyring import Keyring
from signet.errors import SignetError
from signet.pki import pem
from signet.pki.authority import SHORT_NAME_LENGTH

FORMAT = 1
# Covers a replica that learns late of a switch, and clocks that differ.
RETIREMENT_MARGIN = timedelta(minutes=5)
# A root that is about to expire hands over early, but not before kubelets can have the bundle.
SHORTEST_OVERLAP = timedelta(minutes=2)
# Within these bounds, no sum of a record's times leaves the calendar.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_MAX_SECONDS = 2**32

_json = make_converter(omit_if_default=True)


class NewerFormatError(SignetError):
    pass


@attrs.frozen
class Root:
    fingerprint: str
    certificate: str = ""  # PEM, kept until the root is dropped.
    published: datetime | None = None  # When every copy of the bundle held it.
    signing: datetime | None = None
    dropped: datetime | None = None
    longest_leaf_seconds: int = 0

    @property
    def name(self) -> str:
        return self.fingerprint[:SHORT_NAME_LENGTH]

    @property
    def stage(self) -> tuple[bool, ...]:
        """Only ever grows."""
        return bool(self.dropped), bool(self.signing), bool(self.published)

    @cached_property
    def expires(self) -> datetime:
        return pem.certificates(self.certificate.encode())[0].not_valid_after_utc


@attrs.frozen
class History:
    roots: tuple[Root, ...] = ()  # Oldest first.
    overlap_seconds: int = 0  # As the issuer that last wrote has it; for `doctor`.

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            document = json.loads(text)
            if document["format"] > FORMAT:
                raise NewerFormatError("a newer Signet wrote it; upgrade this one")
            history = _json.structure(document, cls)
            history._check_times()
        except (cattrs.BaseValidationError, ValueError, TypeError, KeyError, RecursionError):
            raise SignetError("it is damaged; see docs/bundle.md to start it afresh") from None
        return history

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT} | _json.unstructure(self), indent=2)

    @property
    def live(self) -> list[Root]:
        return [root for root in self.roots if not root.dropped]

    @property
    def bundle(self) -> str:
        return "".join(root.certificate for root in self.live)

    @property
    def signer(self) -> Root | None:
        return next((root for root in reversed(self.live) if root.signing), None)

    @property
    def successors(self) -> list[Root]:
        return self.live[self.live.index(self.signer) + 1 :] if self.signer else []

    @property
    def predecessors(self) -> list[Root]:
        return self.live[: self.live.index(self.signer)] if self.signer else []

    def trusts_any(self, fingerprints: Container[str]) -> bool:
        return any(root.fingerprint in fingerprints for root in self.live)

    def signs_from(self, successor: Root) -> datetime | None:
        if not (signer := self.signer) or not successor.published:
            return None
        overlap = timedelta(seconds=self.overlap_seconds)
        last_full_leaf = signer.expires - timedelta(seconds=signer.longest_leaf_seconds)
        early = max(last_full_leaf, successor.published + SHORTEST_OVERLAP)
        return min(successor.published + overlap, early)

    def leaves_at(self, predecessor: Root) -> datetime:
        """When no leaf of this root can still be valid."""
        later = self.roots[self.roots.index(predecessor) + 1 :]
        handed_over = min(root.signing for root in later if root.signing)
        if not predecessor.signing:
            return handed_over
        longest = timedelta(seconds=predecessor.longest_leaf_seconds)
        return min(handed_over + longest + RETIREMENT_MARGIN, predecessor.expires)

    def admit(self, keyring: Keyring, now: datetime) -> Self:
        """Take in what an issuer's files hold. Raises if they would undo what has happened."""
        history = self._without_withdrawn(keyring, now)
        held = list(keyring.authorities)
        signer = history.signer
        if signer and signer.expires < now:
            history, signer = history._drop([*history.predecessors, signer], now), None
        if signer and signer.fingerprint not in held:
            raise SignetError(
                f"the CA's files lack root {signer.name}, which is signing; restore"
                " the Secret that holds it, or see docs/rotation.md if its key is lost"
            )
        known = {root.fingerprint for root in history.roots}
        # What stands before the signer in the files is past, even if we never saw it.
        new = tuple(
            Root(name, pem.of_certificates([keyring.authorities[name].root]).decode())
            for name in held[held.index(signer.fingerprint) if signer else 0 :]
            if name not in known
        )
        history = attrs.evolve(
            history, roots=history.roots + tuple(r for r in new if r.expires > now)
        )
        if signer:
            return history
        if usable := [r for r in history.live if r.fingerprint in held and r.expires > now]:
            return history._update(usable[:1], signing=now)
        raise SignetError(
            "every root in the CA's files has been dropped; restore the current Secret,"
            " or run `signet rotate --compromised`"
        )

    def advance(self, held: Container[str], now: datetime, max_ttl_seconds: int) -> Self:
        """Do what is due. Only an issuer that holds a root's key may make it the signer."""
        leaf_end = now + timedelta(seconds=max_ttl_seconds)
        able = (r for r in self.successors if r.fingerprint in held and r.expires > leaf_end)
        ripe = [root for root in able if (start := self.signs_from(root)) and start <= now]
        history = self._update(ripe[-1:], signing=now)
        if (signer := history.signer) and signer.longest_leaf_seconds < max_ttl_seconds:
            history = history._update([signer], longest_leaf_seconds=max_ttl_seconds)
        retired = [root for root in history.predecessors if history.leaves_at(root) <= now]
        return history._drop(retired + [r for r in history.successors if r.expires < now], now)

    def remembering(self, known: "History") -> Self:
        """This record, with whatever it has lost of what was known: it may be from a backup."""
        recorded = {root.fingerprint: root for root in self.roots}
        lost = {
            root.fingerprint: root
            for root in known.roots
            if root.fingerprint not in recorded or recorded[root.fingerprint].stage < root.stage
        }
        order = dict.fromkeys(root.fingerprint for root in known.roots + self.roots)
        return (
            attrs.evolve(self, roots=tuple(map((recorded | lost).__getitem__, order)))
            if lost
            else self
        )

    def mark_published(self, now: datetime) -> Self:
        return self._update([root for root in self.live if not root.published], published=now)

    def _check_times(self) -> None:
        """A bad certificate or a naive time raises here too."""
        spans = [self.overlap_seconds, *(root.longest_leaf_seconds for root in self.roots)]
        moments = [at for r in self.roots for at in (r.published, r.signing, r.dropped) if at]
        if not (
            all(0 <= seconds <= _MAX_SECONDS for seconds in spans)
            and all(_EARLIEST <= moment <= _LATEST for moment in moments)
            and all(root.expires >= _EARLIEST for root in self.live)
        ):
            raise ValueError("a time is out of range")

    def _without_withdrawn(self, keyring: Keyring, now: datetime) -> Self:
        unseen = sorted(keyring.replaces - {root.fingerprint for root in self.roots})
        history = attrs.evolve(self, roots=(*(Root(n, dropped=now) for n in unseen), *self.roots))
        if self.trusts_any(keyring.replaces):
            # Whoever took one key took all that were in the Secret with it.
            return history._drop(
                [r for r in self.live if r.fingerprint not in keyring.authorities], now
            )
        return history._drop([r for r in self.successors if r.fingerprint in keyring.drops], now)

    def _drop(self, roots: list[Root], now: datetime) -> Self:
        return self._update(roots, dropped=now, certificate="")

    def _update(self, chosen: list[Root], **changes: Any) -> Self:
        roots = tuple(attrs.evolve(r, **changes) if r in chosen else r for r in self.roots)
        return attrs.evolve(self, roots=roots)
