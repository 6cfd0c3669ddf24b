"""A host has the Workload API's socket only while it is claimed."""

from functools import partial

import trio

from lab.processes import wait_until
from signet.agent.settings import Settings
from tests.agent.workload_api.support import connected, short_path


async def fetch_then(path, action):
    async with connected(path) as client:
        reply = await client.fetch()
        action()
        await client.until_closed()
    return reply


def test_the_socket_comes_with_the_claim_and_goes_with_a_reset(
    quick_polls, machine, start, signet, log
):
    with short_path() as path:
        local = partial(Settings, output_dir=machine.output_dir, workload_api_socket=path)
        start(machine, local=local)
        assert not path.exists()
        assert signet(*machine.enroll_command()).status == 0
        wait_until(lambda: log.events("installed"), "a credential")

        [message] = trio.run(fetch_then, path, machine.state.ask_for_reset).messages

        assert str(machine.site.identity("database")).encode() in message
        wait_until(machine.state.pairing, "a new code")
        assert not path.exists()
