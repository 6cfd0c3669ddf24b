from itertools import pairwise

import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st

from signet.runtime.retry import RewriteBackoff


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
