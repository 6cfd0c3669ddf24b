"""A kubeconfig's exec plugin: a program that prints short-lived credentials."""

import base64
import json
import math
import os
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import attrs
import trio

from signet.errors import SettingError, SignetError
from signet.kube.cluster import Credentials
from signet.kube.resources import Json
from signet.runtime import bearer, clock

DEADLINE_SECONDS = 60
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


@attrs.frozen(repr=False)
class ExecPlugin:
    command: tuple[str, ...]
    environment: dict[str, str]
    api_version: str
    wants_cluster: bool

    @classmethod
    def parse(cls, spec: Any, directory: Path) -> Self:
        try:
            program = spec["command"]
            return cls(
                command=(
                    str(directory / program) if os.sep in program else program,
                    *map(str, spec.get("args") or ()),
                ),
                environment={str(v["name"]): str(v["value"]) for v in spec.get("env") or ()},
                api_version=str(spec["apiVersion"]),
                wants_cluster=bool(spec.get("provideClusterInfo")),
            )
        except _MALFORMED:
            raise SettingError("exec needs a command and an apiVersion; mend it") from None

    async def run(self, cluster: Json, authorities: bytes | None) -> Credentials:
        name = f"the credential plugin {self.command[0]}"
        info = json.dumps(self._info(cluster, authorities), default=str)
        try:
            with trio.fail_after(DEADLINE_SECONDS):
                done = await trio.run_process(
                    self.command,
                    env=os.environ | self.environment | {"KUBERNETES_EXEC_INFO": info},
                    capture_stdout=True,
                    deliver_cancel=_kill,
                )
            return _credentials(json.loads(done.stdout)["status"], authorities, name)
        except OSError as error:
            raise SignetError(f"cannot run {name}: {error.strerror}; install it") from error
        except (subprocess.CalledProcessError, trio.TooSlowError, *_MALFORMED):
            # What it printed may hold a token, so none of it is repeated.
            raise SignetError(f"{name} gave no credential; check that kubectl works") from None

    def _info(self, cluster: Json, authorities: bytes | None) -> Json:
        spec: Json = {"interactive": False}
        if self.wants_cluster:
            shared = ("server", "tls-server-name", "proxy-url")
            spec["cluster"] = {key: cluster[key] for key in shared if key in cluster} | {
                "certificate-authority-data": base64.b64encode(authorities or b"").decode()
            }
        return {"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec}


def _credentials(status: Json, authorities: bytes | None, source: str) -> Credentials:
    good_for = math.inf  # With no expiry, until it is refused.
    if expiry := status.get("expirationTimestamp"):
        good_for = (datetime.fromisoformat(expiry) - clock.now()).total_seconds()
    if token := status.get("token"):
        return Credentials(authorities, bearer.checked(token, source), None, good_for)
    pair = f"{status['clientKeyData']}\n{status['clientCertificateData']}"
    return Credentials(authorities, None, pair.encode(), good_for)


async def _kill(process: trio.Process) -> None:
    process.kill()
