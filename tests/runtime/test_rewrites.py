from itertools import pairwise

import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from signet.kube.client import ApiError
from signet.runtime.error_log import ThrottledErrorLog
from signet.runtime.retry import RewriteBackoff, retry_forever


@given(st.sampled_from([1, 60]), st.floats(0, 10))
def test_rewrites_slow_to_under_one_in_two_minutes_and_recover_after_a_quiet_spell(first, lag):
    async def contest():
        backoff, times = RewriteBackoff(first), []
        for _ in range(15):
            await trio.sleep(backoff.seconds_left + lag)
            backoff.note_write()
            times.append(trio.current_time())
        assert all(150 <= later - earlier <= 310 for earlier, later in pairwise(times[10:]))
        await trio.sleep(601)
        assert backoff.seconds_left == 0
        backoff.note_write()
        assert first / 2 <= backoff.seconds_left <= first

    trio.run(contest, clock=trio.testing.MockClock(autojump_threshold=0))


async def test_a_conflict_is_reported_only_once_it_lasts(autojump_clock, log):
    async def conflict():
        raise ApiError(409, "conflict")

    with trio.move_on_after(9):
        await retry_forever(conflict, ThrottledErrorLog("failed"))
    assert not log.events("failed")
    with trio.move_on_after(14):
        await retry_forever(conflict, ThrottledErrorLog("failed"))
    assert log.events("failed")
