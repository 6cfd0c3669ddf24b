"""The record, on a real API server."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import attrs
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from signet.errors import SignetError
from signet.kube import forward_only
from signet.policy import document
from signet.policy.state import NOTHING_YET, Accepted, Refused, State, read_state, record_in
from signet.policy_sync import store
from signet.policy_sync.selection import Revision
from signet.policy_sync.signers import AllowedSigner
from signet.policy_sync.source import Mode
from signet.policy_sync.store import PolicyStore
from signet.runtime import retry
from tests.policy.support import ISSUER, texts
from tests.support import admin_api

THEN = datetime(2030, 1, 1, tzinfo=UTC)


def at_depth(depth, entries="shop:web"):
    revision = Revision(f"{depth:040}", "release", AllowedSigner("ops", "key"))
    accepted = Accepted(revision, "signet.toml", THEN, entries)
    return State(floor=revision.commit, depth=depth, mode=Mode.SIGNED_TAG, accepted=accepted)


@pytest.fixture
async def record(site):
    async with admin_api(site.plane) as api:
        yield record_in(api, site.home)


async def stored(record):
    return await read_state(record.api, record.namespace)


async def overwrite(record, text):
    await record.write(text, await record.read())


async def replica_at(record, state):
    replica = PolicyStore(record, Mode.SIGNED_TAG)
    await replica.sync()
    assert await replica.advance(replica.state, state)
    return replica


async def test_a_decision_made_on_an_older_record_is_not_written(record):
    slow = await replica_at(record, at_depth(1))
    await replica_at(record, at_depth(3))
    assert not await slow.advance(at_depth(1), at_depth(2))
    assert slow.state == await stored(record) == at_depth(3)


@pytest.mark.parametrize(
    "text", ["", "{", at_depth(1).to_json()], ids=["blank", "damaged", "backup"]
)
async def test_a_replica_writes_back_what_it_knows(record, log, text):
    replica = await replica_at(record, at_depth(2))
    await overwrite(record, text)
    await replica.sync()
    assert replica.state == await stored(record) == at_depth(2)
    assert [line["revision"] for line in log.events("policy record restored")] == [f"{2:040}"]


async def test_a_reset_outranks_any_depth_and_keeps_the_policy(record, log):
    replica = await replica_at(record, at_depth(9))
    await store.reset(record, "a" * 40)
    await replica.sync()
    assert (replica.state.floor, replica.state.accepted) == ("a" * 40, at_depth(9).accepted)
    assert [line["revision"] for line in log.events("policy baseline reset")] == ["a" * 40]


def test_after_a_reset_a_shallower_revision_is_a_step_forward():
    reset = at_depth(9).reset_to("a" * 40)
    assert reset.is_behind(attrs.evolve(at_depth(2), resets=reset.resets))


async def test_a_damaged_record_is_no_fresh_start_but_a_reset_mends_it(record):
    await overwrite(record, "{")
    replica = PolicyStore(record, Mode.SIGNED_TAG)
    with pytest.raises(SignetError, match=r"signet-policy-state: it is damaged; .* policy reset"):
        await replica.sync()
    await store.reset(record, "a" * 40)
    await replica.sync()
    assert replica.state.floor == "a" * 40


async def test_the_largest_policy_fits(record):
    def table(number):
        return f"{{namespace='{number:063}',service_account='{number:0253}'}},"

    count = (document.MAX_POLICY_BYTES - len("allow=[]")) // len(table(0))
    tables = "".join(map(table, range(count)))
    entries = document.parse(f"allow=[{tables}]".encode(), ISSUER).entries
    await replica_at(record, at_depth(1, ",".join(entries)))
    assert len((await stored(record)).accepted.allowlist().accounts) == count


@given(texts(*'a"\\\0\n\xe9\U0001f511'), st.booleans(), st.integers(0, 10**6))
def test_a_state_survives_a_round_trip(message, stands, depth):
    state = attrs.evolve(at_depth(depth), refused=Refused(message, THEN, stands))
    assert State.from_json(state.to_json()) == state


@given(
    st.sampled_from([*attrs.fields_dict(State), *attrs.fields_dict(Accepted)]),
    st.sampled_from([None, "", "-x", "a:b:c", 1.5, float("inf"), [], {}, "2020-01-01"]),
)
def test_an_edited_record_is_refused_or_usable(field, value):
    edited = json.loads(at_depth(1).to_json())
    (edited if field in edited else edited["accepted"])[field] = value
    try:
        state = State.from_json(json.dumps(edited))
    except SignetError:
        return
    assert state.floor in (None, f"{1:040}")
    assert NOTHING_YET.is_behind(state)
    assert not state.accepted or (state.accepted.at <= THEN and state.accepted.allowlist())


async def test_a_conflict_is_over_once_a_write_has_lasted(record, log, monkeypatch):
    monkeypatch.setattr(forward_only, "FIRST_RESTORE_SECONDS", 60)
    replica = await replica_at(record, at_depth(2))
    for _ in range(2):
        await overwrite(record, at_depth(1).to_json())
        await replica.sync()
    assert (replica.state, await stored(record)) == (at_depth(2), at_depth(1))
    assert "exclude it from the tools" in log.events("policy record contested")[0]["error"]

    later = SimpleNamespace(current_time=lambda: trio.current_time() + 61)
    monkeypatch.setattr(retry, "trio", later)
    await replica.sync()
    assert (await stored(record), log.events("recovered")) == (at_depth(2), [])
    later.current_time = lambda: trio.current_time() + 182
    await replica.sync()
    assert [line["after"] for line in log.events("recovered")] == ["policy record contested"]
