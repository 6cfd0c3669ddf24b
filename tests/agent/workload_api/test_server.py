"""Many clients at once, on streams in memory and a virtual clock."""

from contextlib import asynccontextmanager

import trio
from h2.errors import ErrorCodes
from trio.testing import memory_stream_pair, wait_all_tasks_blocked

from signet.agent.workload_api import server
from signet.agent.workload_api.messages import FETCH_X509_SVID
from tests.agent.workload_api.support import StreamClient


class Served:
    def __init__(self, nursery):
        self._nursery = nursery
        self._responses = {FETCH_X509_SVID: b"svid"}
        self._server = server.Server(lambda: self._responses)

    def change(self, svid):
        self._responses = {FETCH_X509_SVID: svid}
        self._server.notify()

    async def connect(self):
        ours, theirs = memory_stream_pair()
        self._nursery.start_soon(self._serve, theirs)
        await wait_all_tasks_blocked()
        client = StreamClient(ours)
        client.server_side = theirs.send_stream
        return client

    async def _serve(self, stream):
        async with stream:
            await self._server.serve(stream)


@asynccontextmanager
async def serving():
    async with trio.open_nursery() as nursery:
        yield Served(nursery)
        nursery.cancel_scope.cancel()


async def test_a_quiet_stream_stays_open_and_its_pings_are_answered(autojump_clock):
    async with serving() as served:
        client = await served.connect()
        reply = await client.fetch()
        await trio.sleep(86400)
        await client.ping()
        served.change(b"renewed")
        await client.until(lambda: reply.messages == [b"svid", b"renewed"])
        assert trio.current_time() == 86400


async def test_a_connection_with_no_stream_is_closed_though_it_pings(autojump_clock):
    async with serving() as served:
        client = await served.connect()
        client.call(end=False)
        await trio.sleep(server.IDLE_SECONDS - 1)
        await client.ping()
        await client.until_closed()
        assert (trio.current_time(), client.goaway) == (server.IDLE_SECONDS, ErrorCodes.NO_ERROR)


async def test_a_client_that_stops_reading_delays_no_other_and_is_dropped(autojump_clock):
    async with serving() as served:
        stuck, other = await served.connect(), await served.connect()
        await stuck.fetch()
        reply = await other.fetch()

        async def never_delivered():
            stuck.server_side.get_data_nowait()
            await trio.sleep_forever()

        stuck.server_side.send_all_hook = never_delivered
        for svid in (b"second", b"third"):
            served.change(svid)
            await other.until(lambda svid=svid: svid in reply.messages)
        assert trio.current_time() == 0
        await stuck.until_closed()
        assert trio.current_time() == server.WRITE_SECONDS


async def test_a_change_during_a_write_is_not_missed(autojump_clock):
    async with serving() as served:
        client = await served.connect()
        deliver = client.server_side.send_all_hook

        async def change_meanwhile():
            served.change(b"renewed")
            await deliver()

        client.server_side.send_all_hook = change_meanwhile
        reply = await client.fetch()
        await client.until(lambda: b"renewed" in reply.messages)
        assert reply.messages == [b"svid", b"renewed"]


async def test_at_the_limit_a_silent_connection_gives_way_but_a_streaming_one_does_not(log):
    async with serving() as served:
        clients = [await served.connect() for _ in range(server.MAX_CONNECTIONS)]
        silent = clients.pop(5)
        assert await fetch_all(clients)
        clients.append(await served.connect())
        await silent.until_closed()
        assert await fetch_all(clients[-1:])

        assert await (await served.connect()).stream.receive_some() == b""
        assert "64 connections" in log.events("workload API connection refused")[0]["error"]

        await clients[0].stream.aclose()
        await wait_all_tasks_blocked()
        assert await fetch_all([await served.connect(), clients[1]])


async def fetch_all(clients):
    return all([(await client.fetch()).messages == [b"svid"] for client in clients])
