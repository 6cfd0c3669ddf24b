"""A kubeconfig's exec plugin: a program that prints short-lived credentials.

It is given an ExecCredential in KUBERNETES_EXEC_INFO, and prints one with a status. Its standard
error is ours, since that is where it asks a person to log in.
"""

import base64
import json
import os
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs
import trio

from signet.errors import SettingError, SignetError, printable
from signet.kube.auth import go_yaml
from signet.kube.auth.entry import Entry, as_text, named
from signet.kube.endpoint import REREAD_SECONDS, Credentials
from signet.kube.resources import Json
from signet.runtime import bearer, clock

# A person may be logging in, and a device code commonly lasts this long.
DEADLINE_SECONDS = 900

_GROUP = "client.authentication.k8s.io"
_VERSIONS = (f"{_GROUP}/v1", f"{_GROUP}/v1beta1", f"{_GROUP}/v1alpha1")
_MODES = ("IfAvailable", "Always", "Never")
_MALFORMED = (TypeError, *go_yaml.UNREADABLE)
_NEVER = datetime.max.replace(tzinfo=UTC)
_STANDARD_INPUT = 0


class ExecPlugin:
    """Runs the program, and keeps its answer until that expires or is refused."""

    def __init__(self, spec: Any, directory: Path, cluster: Entry) -> None:
        try:
            program = spec["command"]
            self._program = str(directory / program) if os.sep in program else str(program)
            self._arguments = [as_text(word) for word in spec.get("args") or ()]
            self._environment = {
                as_text(variable["name"]): as_text(variable.get("value"))
                for variable in spec.get("env") or ()
            }
            self._api_version = spec["apiVersion"]
        except _MALFORMED:
            raise SettingError("exec needs a command and an apiVersion; mend it") from None
        if self._api_version not in _VERSIONS:
            raise SettingError(f"exec has an unknown apiVersion; use {_VERSIONS[0]} or v1beta1")
        self._mode = spec.get("interactiveMode") or _MODES[0]
        if self._mode not in _MODES:
            raise SettingError(f"exec has an unknown interactiveMode; use {', '.join(_MODES)}")
        self._name = f"the credential plugin {printable(self._program)}"
        self._install_hint = printable(" ".join(as_text(spec.get("installHint")).split()))
        self._cluster = cluster if spec.get("provideClusterInfo") else None
        self._answer: tuple[Credentials, datetime] | None = None

    async def credentials(self, authorities: bytes | None) -> Credentials:
        if not self._answer or self._answer[1] <= clock.now():
            self._answer = self._parse(await self._run(authorities))
        given, expiry = self._answer
        good_for = min(REREAD_SECONDS, (expiry - clock.now()).total_seconds())
        return attrs.evolve(given, authorities=authorities, good_for_seconds=good_for)

    def invalidate(self) -> None:
        self._answer = None

    async def _run(self, authorities: bytes | None) -> bytes:
        name, is_interactive = self._name, self._is_interactive()
        # Looked up here, on our own PATH and not one in the plugin's `env`, as kubectl does.
        if not (program := shutil.which(self._program)):
            remedy = self._install_hint or "install it"
            raise SignetError(f"cannot run {name}: not found, or not executable; {remedy}")
        try:
            info = json.dumps(self._request(is_interactive, authorities))
            with trio.fail_after(DEADLINE_SECONDS):
                done = await trio.run_process(
                    [program, *self._arguments],
                    env=os.environ | self._environment | {"KUBERNETES_EXEC_INFO": info},
                    stdin=None if is_interactive else subprocess.DEVNULL,
                    capture_stdout=True,
                    check=False,
                    deliver_cancel=_kill,
                )
        except (OSError, TypeError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "its settings are not text"
            raise SignetError(f"cannot run {name}: {cause}; check the kubeconfig") from error
        except trio.TooSlowError:
            raise SignetError(
                f"{name} gave no answer in {DEADLINE_SECONDS} s; run it by hand to see why"
            ) from None
        if done.returncode:
            raise SignetError(f"{name} ended with status {done.returncode}; see what it said above")
        return done.stdout

    def _is_interactive(self) -> bool:
        has_terminal = os.isatty(_STANDARD_INPUT)
        if self._mode == "Always" and not has_terminal:
            raise SignetError(
                f"{self._name} has interactiveMode Always, and standard input is not a terminal;"
                " run this in one"
            )
        return has_terminal and self._mode != "Never"

    def _request(self, is_interactive: bool, authorities: bytes | None) -> Json:
        spec: Json = {"interactive": is_interactive}
        if self._cluster:
            fields = self._cluster.fields
            shared = ("server", "tls-server-name", "proxy-url", "disable-compression")
            cluster = {key: fields[key] for key in shared if fields.get(key)}
            if authorities:
                cluster["certificate-authority-data"] = base64.b64encode(authorities).decode()
            extensions = named(fields.get("extensions"), f"{_GROUP}/exec", "extension")
            spec["cluster"] = cluster | {"config": next(iter(extensions), None)}
        return {"apiVersion": self._api_version, "kind": "ExecCredential", "spec": spec}

    def _parse(self, output: bytes) -> tuple[Credentials, datetime]:
        """The output may hold a token, so no error repeats any of it."""
        try:
            answer = go_yaml.first_document(output)
            if (answer.get("apiVersion") or self._api_version) != self._api_version:
                raise SignetError(
                    f"{self._name} did not answer in {self._api_version};"
                    " update it, or change the kubeconfig's apiVersion"
                )
            return _credentials(answer["status"], self._name), _expiry(answer["status"])
        except _MALFORMED:
            raise SignetError(
                f"{self._name} printed no ExecCredential with a token, or with a certificate and"
                " its key; run it by hand to see what it prints"
            ) from None


def _credentials(status: Json, source: str) -> Credentials:
    token = status.get("token")
    key, chain = status.get("clientKeyData"), status.get("clientCertificateData")
    if bool(key) != bool(chain) or not (token or key):
        raise ValueError
    return Credentials(
        token=bearer.checked(token, source) if token else None,
        key_and_chain=f"{key}\n{chain}".encode() if key else None,
    )


def _expiry(status: Json) -> datetime:
    moment = datetime.fromisoformat(status.get("expirationTimestamp") or _NEVER.isoformat())
    if not moment.tzinfo:
        raise ValueError
    return moment


async def _kill(process: trio.Process) -> None:
    process.kill()
