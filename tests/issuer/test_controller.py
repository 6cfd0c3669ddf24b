"""The controller's timing, on a virtual clock."""

from types import SimpleNamespace

import trio

from signet.issuer.controller import Controller, Later
from signet.kube.resources import SIGNING_REQUESTS


async def test_the_earliest_reminder_stands_and_the_others_lapse(autojump_clock):
    waits, attempts = iter([100, 30, 30, 30, 30, 30]), []

    async def decide(request, seen):
        attempts.append(trio.current_time())
        return Later(next(waits))

    controller = Controller(None, SIGNING_REQUESTS, "a.b/c", None, decide, None)
    controller.watch.run = trio.sleep_forever
    with trio.move_on_after(130):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(controller.run)
            controller.watch._store("uid", SimpleNamespace(name="csr", username="web"))
            await trio.sleep(5)
            controller.reconsider()
    assert attempts == [0, 5, 35, 65, 95, 125]
