"""The ConfigMap signet-policy-state, which `policy sync` writes and the issuers read.

Its writer is trusted less than its readers, so whatever it holds either parses into these types
or raises a `SignetError`.
"""

import functools
from datetime import UTC, datetime
from typing import Self

import attrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override
from cattrs.preconf.json import make_converter

from signet.errors import SignetError, about
from signet.kube.client import Api
from signet.kube.store import ConfigMapStore
from signet.policy.allowlist import Allowlist
from signet.policy.revision import Mode, Revision, commit_id
from signet.runtime import versioned_json

# It goes up only with a change that an older Signet would misread. A state without it is 1.
FORMAT = 1
MAX_ENTRIES = 25_000  # More than the largest policy file can hold.
SYNC_GRACE_SECONDS = 300  # A heartbeat that is this late means that the sync has stopped.
IGNORED_TAG_REMEDY = (
    "sign a release with `git tag -s` and a trusted key, and push it with the branch;"
    " or delete the ignored tag from the server"
)


@functools.lru_cache(maxsize=1)  # The state is read often, and its entries seldom change.
def _allowlist(entries: str) -> Allowlist:
    if entries.count(":") > MAX_ENTRIES:
        raise SignetError(f"it has more than {MAX_ENTRIES} entries")
    return Allowlist.parse([entries]) if entries else Allowlist.of([])


@attrs.frozen
class Accepted:
    """The last policy that passed every check, and where it came from."""

    revision: Revision
    path: str
    at: datetime
    # One text, in the form of --allow-service-account: smaller than the file that it came from.
    entries: str = attrs.field(validator=lambda _self, _field, text: _allowlist(text))

    def allowlist(self) -> Allowlist:
        return _allowlist(self.entries)


@attrs.frozen
class Refused:
    """Why the newest revision that Git offered was not accepted."""

    message: str
    at: datetime
    stands: bool = True  # False once a later pass has found nothing to refuse.


@attrs.frozen
class Failure:
    """Why Git could not be checked for a new revision."""

    message: str
    since: datetime


@attrs.frozen
class Heartbeat:
    """When the sync last asked Git, by the API server's clock, and how often it does."""

    at: datetime
    interval_seconds: float

    def is_within(self, seconds: float, now: datetime) -> bool:
        return abs((now - self.at).total_seconds()) <= seconds


@attrs.frozen(kw_only=True)
class State:
    """The content of the ConfigMap: the accepted policy, and what keeps it from being current."""

    # The commit from which every later revision must descend: accepted, or named by a reset.
    baseline: str | None = attrs.field(converter=attrs.converters.optional(commit_id))
    depth: int = 0  # The number of commits up to an accepted baseline.
    resets: int = 0  # Goes up with each `policy reset`.
    mode: Mode | None = None  # What the sync that last wrote here requires.
    accepted: Accepted | None = None
    # The accepted policy may not be used: its signer is revoked, or it has none and needs one.
    is_revoked: bool = False
    revocation_changes: int = 0  # So that a copy from before a revocation counts as older.
    refused: Refused | None = None
    failure: Failure | None = None
    # Tags that look like newer releases, and why each does not count.
    ignored_tags: dict[str, str] = attrs.field(factory=dict)
    heartbeat: Heartbeat | None = attrs.field(default=None, eq=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return versioned_json.load(
            text or '{"floor": null}',
            cls,
            _JSON,
            FORMAT,
            remedy="name the current revision with `signet policy reset --to COMMIT`",
            newer="upgrade this one, or delete the ConfigMap and run `signet policy reset` to the"
            " current release",
        )

    def to_json(self) -> str:
        return versioned_json.dump(self, _JSON, FORMAT)

    @property
    def is_blank(self) -> bool:
        return not self.baseline

    @property
    def is_in_force(self) -> bool:
        return bool(self.accepted) and not self.is_revoked

    @property
    def standing_refusal(self) -> str | None:
        return self.refused.message if self.refused and self.refused.stands else None

    def has_sync_stopped(self, now: datetime) -> bool:
        beat = self.heartbeat
        return not (beat and beat.is_within(beat.interval_seconds + SYNC_GRACE_SECONDS, now))

    def is_behind(self, other: "State") -> bool:
        """Orders two states without Git: a descendant is always deeper."""
        return self._position < other._position

    def merge(self, known: Self) -> Self:
        return known if self.is_behind(known) else self

    def with_revoked(self, is_revoked: bool) -> Self:
        changes = self.revocation_changes + (is_revoked != self.is_revoked)
        return attrs.evolve(self, is_revoked=is_revoked, revocation_changes=changes)

    def reset_to(self, commit: str, at_least: int = 0) -> Self:
        """The last good policy stays in force until a revision is accepted from `commit` on."""
        return attrs.evolve(self, baseline=commit, depth=0, resets=max(self.resets + 1, at_least))

    @property
    def _position(self) -> tuple[int, int, int]:
        return (self.resets, self.depth, self.revocation_changes)


NOTHING_YET = State(baseline=None)

_JSON = make_converter()
_JSON.register_structure_hook(
    datetime, lambda text, _: datetime.fromisoformat(text).astimezone(UTC)
)
_FLOOR, _IS_BARRED = override(rename="floor"), override(rename="is_barred")  # The stored keys.
_JSON.register_structure_hook(
    State, make_dict_structure_fn(State, _JSON, baseline=_FLOOR, is_revoked=_IS_BARRED)
)
_JSON.register_unstructure_hook(
    State, make_dict_unstructure_fn(State, _JSON, baseline=_FLOOR, is_revoked=_IS_BARRED)
)


def state_config_map(api: Api, namespace: str) -> ConfigMapStore:
    return ConfigMapStore(api, namespace, "signet-policy-state", "state.json")


async def read_state(api: Api, namespace: str) -> State | None:
    """For `doctor` and `policy status`. None if the ConfigMap does not exist."""
    config_map = state_config_map(api, namespace)
    stored = await config_map.read()
    with about(config_map):
        return State.from_json(stored.text) if stored else None
