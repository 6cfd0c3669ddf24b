"""The stored form of the policy."""

import json
from datetime import timedelta

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signet.errors import DamagedError, SignetError
from signet.policy.state import MAX_ENTRIES, NOTHING_YET, Accepted, Heartbeat, Refused, State
from tests.policy.support import THEN, at_depth, texts


def test_after_a_reset_a_shallower_revision_is_a_step_forward():
    reset = at_depth(9).reset_to("a" * 40)
    assert reset.is_behind(attrs.evolve(at_depth(2), resets=reset.resets))


def test_a_copy_from_before_a_revocation_or_its_withdrawal_is_older():
    revoked = at_depth(1).with_revoked(True)
    assert at_depth(1).is_behind(revoked)
    assert revoked.is_behind(revoked.with_revoked(False))
    assert revoked.with_revoked(True) == revoked


@pytest.mark.parametrize(
    ("age", "interval", "has_stopped"),
    [(0, 30, False), (330, 30, False), (331, 30, True), (3600, 3600, False), (-3600, 30, True)],
)
def test_the_sync_has_stopped_when_its_heartbeat_is_five_minutes_late(age, interval, has_stopped):
    state = State.from_json(at_depth(1, heartbeat=Heartbeat(THEN, interval)).to_json())
    assert state.has_sync_stopped(THEN + timedelta(seconds=age)) == has_stopped


def test_more_entries_than_any_policy_file_holds_are_damage():
    text = at_depth(1).to_json().replace("shop:web", "a:b," * (MAX_ENTRIES + 1))
    with pytest.raises(DamagedError):
        State.from_json(text)


@given(texts(*'a"\\\0\n\xe9\U0001f511'), st.booleans(), st.integers(0, 10**6))
def test_a_state_survives_a_round_trip(message, stands, depth):
    state = attrs.evolve(at_depth(depth), refused=Refused(message, THEN, stands))
    assert State.from_json(state.to_json()) == state


@given(
    st.sampled_from([*json.loads(NOTHING_YET.to_json()), *attrs.fields_dict(Accepted)]),
    st.sampled_from([None, "", "-x", "a:b:c", 1.5, float("inf"), [], {}, "2020-01-01"]),
)
def test_an_edited_record_is_refused_or_usable(field, value):
    edited = json.loads(at_depth(1).to_json())
    (edited if field in edited else edited["accepted"])[field] = value
    try:
        state = State.from_json(json.dumps(edited))
    except SignetError:
        return
    assert state.baseline in (None, f"{1:040}")
    assert NOTHING_YET.is_behind(state)
    assert not state.accepted or (state.accepted.at <= THEN and state.accepted.allowlist())
