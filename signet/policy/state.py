"""What issuers remember of the policy, in the ConfigMap signet-policy-state."""

import functools
from datetime import UTC, datetime
from typing import Self

import attrs
from cattrs.preconf.json import make_converter

from signet.errors import about
from signet.kube.client import Api
from signet.kube.store import ConfigMapStore
from signet.policy.allowlist import Allowlist
from signet.policy_sync.selection import Revision
from signet.policy_sync.source import Mode, commit_id
from signet.runtime import versioned_json

# It goes up only with a change that an older Signet would misread. A record without it is 1.
FORMAT = 1
IGNORED_TAG_REMEDY = (
    "sign a release with `git tag -s` and a trusted key, and push it with the branch;"
    " or delete the ignored tag from the server"
)

_JSON = make_converter()
_JSON.register_structure_hook(
    datetime, lambda text, _: datetime.fromisoformat(text).astimezone(UTC)
)


@functools.lru_cache(maxsize=1)  # The record is read often, and seldom changes.
def _allowlist(entries: str) -> Allowlist:
    return Allowlist.parse([entries]) if entries else Allowlist.of([])


@attrs.frozen
class Accepted:
    """The last good policy."""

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


@attrs.frozen(kw_only=True)
class State:
    """The content of the ConfigMap: the accepted policy, and what keeps it from being current."""

    # The commit from which every later revision must descend: accepted, or named by a reset.
    floor: str | None = attrs.field(converter=attrs.converters.optional(commit_id))
    depth: int = 0  # The number of commits up to an accepted floor.
    resets: int = 0
    mode: Mode | None = None  # What the issuer that last wrote here requires.
    accepted: Accepted | None = None
    is_barred: bool = False  # What was accepted may not be used: its signer is revoked, say.
    refused: Refused | None = None
    failure: Failure | None = None
    # Tags that look like newer releases, and why each does not count.
    ignored_tags: dict[str, str] = attrs.field(factory=dict)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return versioned_json.load(
            text or '{"floor": null}',
            cls,
            _JSON,
            FORMAT,
            remedy="name the current revision with `signet policy reset --to COMMIT`",
            newer="upgrade this one, or set --policy-baseline to the current release and then"
            " delete the ConfigMap",
        )

    def to_json(self) -> str:
        return versioned_json.dump(self, _JSON, FORMAT)

    @property
    def is_blank(self) -> bool:
        return not self.floor

    def merge(self, known: Self) -> Self:
        return known if self.is_behind(known) else self

    def findings(self) -> dict[str, object]:
        """What replicas can disagree on, without the details that vary from one try to the next."""
        accepted = self.accepted and (self.accepted.revision, self.accepted.path)
        return {
            "revision": (self.resets, self.depth, self.floor, accepted),
            "mode": self.mode,
            "revocation": self.is_barred,
            "refusal": self.standing_refusal,
            "failure": self.failure and self.failure.message.partition(": ")[0],
            "ignored tags": frozenset(self.ignored_tags.items()),
        }

    @property
    def standing_refusal(self) -> str | None:
        return self.refused.message if self.refused and self.refused.stands else None

    @property
    def is_in_force(self) -> bool:
        return bool(self.accepted) and not self.is_barred

    def is_behind(self, other: "State") -> bool:
        """Orders two records without Git, which may be down: a descendant is always deeper."""
        return (self.resets, self.depth) < (other.resets, other.depth)

    def reset_to(self, commit: str) -> Self:
        """The last good policy stays in force until a revision is accepted on the new line."""
        return attrs.evolve(self, floor=commit, depth=0, resets=self.resets + 1)


NOTHING_YET = State(floor=None)


def record_in(api: Api, namespace: str) -> ConfigMapStore:
    return ConfigMapStore(api, namespace, "signet-policy-state", "state.json")


async def read_state(api: Api, namespace: str) -> State | None:
    """For those who only look. None if no issuer has followed a Git source from this namespace."""
    record = record_in(api, namespace)
    stored = await record.read()
    with about(record):
        return State.from_json(stored.text) if stored else None
