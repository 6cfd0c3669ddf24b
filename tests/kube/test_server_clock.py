from datetime import timedelta

from hypothesis import example, given

from signet.kube.server_clock import ServerClock
from signet.runtime.clock import now
from tests.support import admin_api, mutations


async def test_any_reply_tells_the_api_servers_time(plane):
    async with admin_api(plane) as api:
        assert api.clock() is None
        await api.find("/api/v1/namespaces/absent")
        assert abs(api.clock() - now()) < timedelta(seconds=3)


@given(mutations(b"Sat, 02 Jan 2027 18:00:00 GMT"))
@example(b"Fri, 31 Dec 9999 23:59:59 GMT")
def test_a_mangled_date_never_takes_the_time_away(header):
    clock = ServerClock()
    clock.observe("Sat, 02 Jan 2027 18:00:00 GMT")
    clock.observe(header.decode("latin-1"))
    assert clock().utcoffset() == timedelta(0)
