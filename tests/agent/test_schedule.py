from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signet.agent import schedule
from signet.errors import SettingError

NOW, SECOND = datetime(2030, 1, 1, tzinfo=UTC), timedelta(seconds=1)
START = NOW - 300 * SECOND


@st.composite
def settings(draw):
    lifetime = draw(st.integers(600, 2**31 - 1))
    given = draw(st.none() | st.integers(1, lifetime - 301).map(SECOND.__mul__))
    return START + lifetime * SECOND, schedule.renew_before_for(lifetime * SECOND, given)


@pytest.mark.parametrize(("lifetime", "renew_before"), [(86400, 43200), (3600, 1650), (600, 150)])
def test_the_default_time_to_renew(lifetime, renew_before):
    assert schedule.renew_before_for(lifetime * SECOND, None) == renew_before * SECOND


@pytest.mark.parametrize("renew_before", [300, 43200])
def test_renewing_so_early_that_it_leaves_no_time_is_refused(renew_before):
    with pytest.raises(SettingError, match="below 300"):
        schedule.renew_before_for(600 * SECOND, renew_before * SECOND)


@given(settings(), st.floats(0, 1))
def test_renewal_is_never_late_and_at_most_a_tenth_early(setting, jitter):
    end, renew_before = setting
    wait = schedule.renewal_time(START, end, renew_before, jitter) - NOW
    assert (end - renew_before - NOW) * 0.9 - SECOND / 1000 <= wait <= end - renew_before - NOW


def test_jitter_spreads_a_crowd():
    times = [schedule.renewal_time(START, NOW + 200 * SECOND, 100 * SECOND, j) for j in (0, 1)]
    assert times == [NOW + 100 * SECOND, NOW + 90 * SECOND]


@given(settings(), st.integers(-300, 290))
def test_there_is_a_gap_after_each_renewal_which_ends_before_the_leaf(setting, skew):
    end, renew_before = setting
    now = NOW + skew * SECOND
    assert SECOND <= schedule.min_gap_after_renewal(START, end, renew_before, now) < end - now


def test_a_fast_clock_does_not_cause_a_renewal_every_second():
    gap = schedule.min_gap_after_renewal(
        START, START + 600 * SECOND, 150 * SECOND, NOW + 200 * SECOND
    )
    assert gap == 50 * SECOND


@given(st.floats(0, 100), st.floats(0.001, 10))
def test_polls_slow_down_but_keep_to_the_interval_while_fresh(waited, longest):
    gap = schedule.poll_gap(waited, longest, timeout=30)
    assert 0 < gap <= (longest if waited < 30 else max(longest, 3))
    assert schedule.poll_gap(0, longest, 30) <= min(gap, 0.01)
