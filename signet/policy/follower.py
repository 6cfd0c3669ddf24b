"""One look at Git: from the record as it stands to the record as it should be."""

import attrs
import trio

from signet.errors import SignetError, printable
from signet.pki.names import Account
from signet.policy import document
from signet.policy.clone import Clone
from signet.policy.selection import RefusedError, Revision, Selector
from signet.policy.signers import Signers
from signet.policy.source import Mode, Source
from signet.policy.state import Accepted, Refused, State
from signet.policy.workshop import Workshop
from signet.runtime import clock

MAX_REFUSAL_CHARACTERS = 4000


class Follower:
    def __init__(
        self, source: Source, workshop: Workshop, issuer: Account, state_namespace: str
    ) -> None:
        self._source = source
        self._issuer = issuer
        self._state_namespace = state_namespace
        self.clone = Clone(workshop, source)
        self.signers = Signers(workshop, source.signers, source.revoked)
        self.selector = Selector(source, self.clone, self.signers)

    async def objection_to(self, accepted: Accepted) -> str | None:
        """Why a stored policy may not be used, if it may not."""
        if not (signer := accepted.revision.signer):
            if self._source.require != Mode.NONE:
                return "it was accepted without a signature, and one is now required"
        elif await self.signers.is_revoked(signer):
            return f"its signer, {signer}, is revoked"
        return None

    async def reappraised(self, state: State) -> State:
        """The record, saying whether its policy may still be used. This needs no fetch."""
        objection = state.accepted and await self.objection_to(state.accepted)
        return attrs.evolve(state, is_barred=bool(objection))

    async def next_state(self, state: State) -> State:
        """Judge what was last fetched. A refusal is noted, and changes nothing else."""
        state = attrs.evolve(await self.reappraised(state), mode=self._source.require)
        in_force = state.accepted if state.is_in_force else None
        try:
            state = await self._advanced(state, in_force)
        except RefusedError as error:
            stays = f"{in_force.revision} stays in force" if in_force else "no policy is in force"
            message = f"{printable(str(error), MAX_REFUSAL_CHARACTERS)}; {stays}"
            if state.refused and state.refused.stands and state.refused.message == message:
                return state
            return attrs.evolve(state, refused=Refused(message, clock.now()))
        return attrs.evolve(
            state, refused=state.refused and attrs.evolve(state.refused, stands=False)
        )

    async def _advanced(self, state: State, in_force: Accepted | None) -> State:
        floor, path = state.floor or self._source.baseline, self._source.path
        has_policy = bool(in_force and (in_force.revision.commit, in_force.path) == (floor, path))
        history = await self.clone.history()
        revision = await self.selector.choose(history, floor, has_floor_policy=has_policy)
        if not revision:
            return state
        accepted = Accepted(revision, path, clock.now(), await self._entries(revision))
        depth = len(history.up_to(revision.commit))
        return attrs.evolve(
            state, floor=revision.commit, depth=depth, accepted=accepted, is_barred=False
        )

    async def _entries(self, revision: Revision) -> str:
        try:
            content = await self.clone.read_policy(revision.commit)
            # In a thread, so that the largest file holds up no request.
            allowlist = await trio.to_thread.run_sync(
                document.parse, content, self._issuer, [self._state_namespace]
            )
        except SignetError as error:
            raise RefusedError(f"{self._source.path} at {revision}: {error}") from None
        return ",".join(allowlist.entries)
