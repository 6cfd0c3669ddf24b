import pytest
import trio

from signet.errors import SignetError
from signet.kube.client import ApiError
from signet.runtime.tasks import AT_ONCE, map_concurrently


@pytest.mark.parametrize("seats", [1, 5, AT_ONCE])
async def test_the_workers_fall_to_what_the_server_allows(autojump_clock, seats):
    server, refused = trio.CapacityLimiter(seats), []

    async def double(number):
        if not server.available_tokens:
            refused.append(number)
            raise SignetError("too many requests")
        async with server:
            await trio.sleep(1)
        return 2 * number

    assert await map_concurrently(double, range(80)) == {n: 2 * n for n in range(80)}
    assert (trio.current_time(), len(refused)) == (80 / seats, AT_ONCE - seats)


async def test_a_lasting_failure_is_raised_and_cuts_no_other_call_short(autojump_clock):
    begun, ended = [], []

    async def call(number):
        if number == 7:
            raise SignetError("never")
        begun.append(number)
        await trio.sleep(1)
        ended.append(number)

    with pytest.raises(SignetError, match="never"):
        await map_concurrently(call, range(20))
    assert sorted(begun) == sorted(ended) != []


async def test_the_longest_wait_that_was_asked_for_is_passed_on():
    async def refuse(seconds):
        raise ApiError(429, "too many requests", retry_after=seconds)

    with pytest.raises(ApiError) as failed:
        await map_concurrently(refuse, [0, 30, 1])
    assert failed.value.retry_after == 30
