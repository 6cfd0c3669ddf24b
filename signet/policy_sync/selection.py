"""Which revision to act on: one that someone trusted made, and that is the current one."""

import enum
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase

import trio

from signet.errors import SignetError, printable
from signet.policy.revision import Mode, Revision
from signet.policy_sync.clone import Clone, TagRef
from signet.policy_sync.commit_graph import CommitGraph
from signet.policy_sync.signed import NotGenuineError, parse_commit, parse_tag
from signet.policy_sync.signers import Signers
from signet.policy_sync.source import Source

MAX_TAG_BYTES = 2**20
# Verdicts are kept, or junk tags would cost programs on every pass. Not for ever: keys have dates.
VERDICT_SECONDS = 300


class RefusedError(SignetError):
    """The server answered, but with nothing that may be accepted."""


class BaselineOrigin(enum.Enum):
    """Where the commit to descend from came from. Each value says how to name another."""

    ACCEPTED = "push the lost commits again, or run `signet policy reset --to COMMIT`"
    RESET = "a reset named it, so push it, or correct it with `signet policy reset --to COMMIT`"
    SETTING = "--policy-baseline names it, so push it, or correct that setting"


class Selector:
    """Chooses a revision from the clone, by the rule that --policy-require names."""

    def __init__(self, source: Source, clone: Clone, signers: Signers) -> None:
        self._source = source
        self._clone = clone
        self._signers = signers
        self._verdicts: dict[str, Revision | str] = {}
        self._verdicts_as_of = (0, 0.0)
        # The tags that the last choice passed over although they looked new, and why.
        self.ignored: dict[str, str] = {}

    async def choose(
        self,
        history: CommitGraph,
        baseline: str | None,
        origin: BaselineOrigin,
        *,
        has_baseline_policy: bool,
    ) -> Revision | None:
        """The newest genuine revision at or after `baseline`. None: the one in force still is."""
        self._forget_old_verdicts()
        self.ignored = {}
        if baseline and baseline not in history.parents:
            raise RefusedError(await self._why_not_on_branch(baseline, origin, history))
        eligible = history.onward_from(baseline) if baseline else set(history.parents)
        if baseline and has_baseline_policy:
            eligible.remove(baseline)

        if self._source.require == Mode.SIGNED_TAG:
            tagged = await self._newest_tag(history, baseline, eligible)
            if not tagged and not has_baseline_policy:
                raise RefusedError(self._why_no_tag(baseline))
            return tagged
        if not eligible:
            return None
        if self._source.require == Mode.SIGNED_COMMIT:
            return await self._signed_tip(history, baseline)
        return Revision(history.tip)

    async def _signed_tip(self, history: CommitGraph, baseline: str | None) -> Revision:
        settled = history.up_to(baseline) if baseline else set(history.parents)
        step_over = f"review the branch and run `signet policy reset --to {history.tip}`"
        # The tip is what we read, so it needs a signature even if it is the baseline.
        if isinstance(newest := await self._verdict(history.tip, self._judge_commit), str):
            remedy = "have a trusted key sign a commit on top (`git commit -S --allow-empty`)"
            if history.tip not in settled:
                remedy = f"take it off the branch, or {step_over}, then {remedy}"
            raise RefusedError(f"commit {history.tip} {newest}; {remedy}")
        for commit in reversed(history.parents):
            if commit not in settled:
                verdict = await self._verdict(commit, self._judge_commit)
                if isinstance(verdict, str):
                    raise RefusedError(
                        f"commit {commit} {verdict}; take it off the branch, or {step_over}"
                    )
        return newest

    async def _newest_tag(
        self, history: CommitGraph, baseline: str | None, eligible: set[str]
    ) -> Revision | None:
        position = {commit: index for index, commit in enumerate(history.parents)}
        tags = [tag for tag in await self._clone.tags() if self._fits(tag.name)]
        heads: list[Revision] = []
        superseded: set[str] = set()
        ignored: dict[TagRef, str] = {}
        # Descendants come first, so a tag that a genuine one supersedes is never even verified.
        candidates = (tag for tag in tags if tag.commit in eligible)
        for tag in sorted(candidates, key=lambda tag: position[tag.commit]):
            if tag.commit in superseded:
                continue
            if isinstance(verdict := await self._tag_verdict(tag), str):
                ignored[tag] = verdict
            else:
                heads.append(verdict)
                superseded |= history.up_to(verdict.commit)
        astray = [tag for tag in tags if tag.commit not in position]
        for tag in await self._at_or_after(heads[0].commit if heads else baseline, astray):
            ignored[tag] = f"does not name a commit on {self._source.branch}"
        self.ignored = {
            printable(tag.name, 100): why
            for tag, why in ignored.items()
            if tag.commit not in superseded
        }
        if len(heads) > 1:
            rivals = ", ".join(f"{head} by {head.signer}" for head in heads)
            raise RefusedError(
                f"ambiguous signed tag: none of {rivals} descends from the others;"
                " sign a tag on a commit that merges them"
            )
        return heads[0] if heads else None

    async def _at_or_after(self, commit: str | None, tags: list[TagRef]) -> list[TagRef]:
        if not (commit and tags):
            return tags
        names = await self._clone.tags_containing(commit)
        return [tag for tag in tags if tag.name in names]

    async def _tag_verdict(self, tag: TagRef) -> Revision | str:
        if not tag.is_annotated:
            return "is lightweight, and so has no signature"
        if tag.size > MAX_TAG_BYTES:
            return "is larger than 1 MiB"
        return await self._verdict(tag.object_id, self._judge_tag)

    async def _judge_tag(self, object_id: str) -> Revision:
        tag = parse_tag(await self._clone.read("tag", object_id))
        if not self._fits(tag.name):
            raise NotGenuineError(f"was made under the name {printable(tag.name, 100)}")
        return Revision(tag.commit, tag.name, await self._signers.verify(tag.signed))

    async def _judge_commit(self, commit: str) -> Revision:
        signed = parse_commit(await self._clone.read("commit", commit))
        return Revision(commit, signer=await self._signers.verify(signed))

    async def _verdict(
        self, object_id: str, judge: Callable[[str], Awaitable[Revision]]
    ) -> Revision | str:
        """The revision that a tag or commit signs, or why its signature does not count."""
        if object_id not in self._verdicts:
            try:
                self._verdicts[object_id] = await judge(object_id)
            except NotGenuineError as error:
                self._verdicts[object_id] = str(error)
        return self._verdicts[object_id]

    def _forget_old_verdicts(self) -> None:
        (generation, since), now = self._verdicts_as_of, trio.current_time()
        if generation != self._signers.generation or now - since >= VERDICT_SECONDS:
            self._verdicts, self._verdicts_as_of = {}, (self._signers.generation, now)

    def _fits(self, tag_name: str) -> bool:
        return fnmatchcase(tag_name, self._source.tag_pattern)

    async def _why_not_on_branch(
        self, baseline: str, origin: BaselineOrigin, history: CommitGraph
    ) -> str:
        if any(tag.is_annotated and tag.object_id == baseline for tag in await self._clone.tags()):
            is_set = origin is BaselineOrigin.SETTING
            return (
                f"the baseline {baseline} is a tag's own ID; take its commit's from"
                " `git rev-parse 'TAG^{commit}'`, and give that to"
                f" {'--policy-baseline' if is_set else '`signet policy reset --to COMMIT`'}"
            )
        return (
            f"{self._source.branch} is at {history.tip}, which does not descend from {baseline};"
            f" {origin.value}"
        )

    def _why_no_tag(self, baseline: str | None) -> str:
        since = f" at or after {baseline}" if baseline else ""
        nearest = "".join(f" ({name} {why})" for name, why in list(self.ignored.items())[:1])
        return (
            f"no trusted key has signed a tag {self._source.tag_pattern} on"
            f" {self._source.branch}{since}{nearest}; make one with `git tag -s`, and push it"
            " with the branch"
        )
