"""How long the agent waits between attempts, on the virtual clock."""

import pytest
import trio

from signet.agent import service
from signet.errors import SignetError
from signet.kube.client import ApiError
from signet.pki.bundle import UntrustedError
from signet.runtime.retry import Backoff, retry_within


def settled_delay(backoff, error):
    return [backoff.delay_after(error) for _ in range(20)][-1]


@pytest.mark.parametrize(
    ("error", "cap"), [(ApiError(503, ""), 3), (UntrustedError(""), 8), (SignetError("Denied"), 60)]
)
async def test_the_longest_wait_depends_on_the_cause(error, cap):
    assert cap / 2 <= settled_delay(service._RenewalBackoff(), error) <= cap


async def test_a_wrong_root_is_retried_quickly_for_ten_minutes_of_each_outage(autojump_clock):
    backoff, error = service._RenewalBackoff(), UntrustedError("")
    for _ in range(2):
        await trio.sleep(86400)
        assert settled_delay(backoff, error) <= 8
        await trio.sleep(601)
        assert settled_delay(backoff, error) >= 30
        backoff.reset()


@pytest.mark.parametrize(("retry_after", "times"), [(10, [0, 10, 20]), (60, [0])])
async def test_a_command_does_not_wait_beyond_its_deadline(autojump_clock, retry_after, times):
    began, seen = trio.current_time(), []

    async def attempt():
        seen.append(trio.current_time() - began)
        raise ApiError(429, "busy", retry_after)

    with pytest.raises(ApiError, match="busy"):
        await retry_within(25, attempt, lambda _: True, Backoff(0, 0))
    assert (seen, trio.current_time() - began) == (times, times[-1])
