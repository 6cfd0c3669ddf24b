"""Child processes whose output goes to a file, ended when their `with` block does."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")
SIGNET = (sys.executable, "-m", "signet")


def free_port() -> int:
    """It is left in TIME_WAIT: a server can bind it, but for a minute nobody else is given it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_connection(address := listener.getsockname()):
            listener.accept()[0].close()
        return int(address[1])


def wait_until(condition: Callable[[], T | None], what: str, seconds: float = 30) -> T:
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.01)
    return result


def clean_environment() -> dict[str, str]:
    """This process's environment, less whatever could point a child at a real cluster."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SIGNET_", "KUBERNETES_")) and not name.lower().endswith("_proxy")
    } | {"KUBECONFIG": os.devnull}


class Process:
    def __init__(
        self, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        self._env = clean_environment() | dict(env or {})
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as output:
            # A session of its own keeps Ctrl-C for the owner, which stops its children in order.
            self.popen = subprocess.Popen(
                self.command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def stop(self) -> int:
        """Ask the process to end, and return its exit status."""
        self.popen.terminate()
        return self.popen.wait(10)

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def events(self, event: str) -> list[dict[str, Any]]:
        """The Signet log lines of one kind, so far."""
        complete_lines = self.log.read_text().split("\n")[:-1]
        records = (json.loads(line) for line in complete_lines if line.startswith("{"))
        return [record for record in records if record.get("event") == event]

    def wait_until(self, condition: Callable[[], T | None], what: str, seconds: float = 30) -> T:
        """Like `wait_until`, but gives up if the process ends, and shows its last words."""

        def check() -> T | None:
            ended = self.popen.poll() is not None
            if not (result := condition()) and ended:
                raise TimeoutError(f"the process ended before {what}")
            return result

        try:
            return wait_until(check, what, seconds)
        except TimeoutError as error:
            error.add_note(f"{self.log.name} ends:\n{self.log.read_text()[-3000:]}")
            raise

    def wait_for(self, event: str, count: int = 1, seconds: float = 30) -> dict[str, Any]:
        """The `count`-th log line of one kind."""
        return self.wait_until(lambda: self.events(event)[count - 1 :], repr(event), seconds)[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
