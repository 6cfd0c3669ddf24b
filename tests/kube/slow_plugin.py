"""A real exec plugin that takes as long as a test says, by trio's virtual clock."""

import json
import os

import trio
import trio.testing

from tests.support import until


class SlowPlugin:
    """Each run waits on a FIFO for its token. `user` is its entry for a kubeconfig."""

    def __init__(self, directory, token):
        self._fifo, self._started = directory / "fifo", directory / "started"
        self._token = token
        os.mkfifo(self._fifo)
        script = 'exec 3<>"$0"; touch "$1"; exec head -n 1 <&3'
        arguments = ["-c", script, str(self._fifo), str(self._started)]
        version = "client.authentication.k8s.io/v1beta1"
        self.user = {"exec": {"apiVersion": version, "command": "sh", "args": arguments}}

    async def answer_after(self, seconds, clock, token=None):
        await until(self._started.exists)
        self._started.unlink()
        clock.jump(seconds)
        await trio.testing.wait_all_tasks_blocked()  # Any deadline that has passed takes effect.
        with os.fdopen(os.open(self._fifo, os.O_RDWR), "w") as fifo:
            print(json.dumps({"status": {"token": token or self._token}}), file=fifo)
