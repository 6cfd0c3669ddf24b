"""An issuer's settings, as its Deployment has them. Secrets are never read."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Self

import attrs

from signet.doctor.finding import Fault
from signet.errors import SettingError
from signet.issuer.config import IssuerConfig
from signet.kube.client import Api
from signet.kube.resources import CONFIG_MAPS, Json, Resource
from signet.pki.names import Account
from signet.policy.allowlist import Allowlist
from signet.policy.state import State, read_state

NAME = "signet"
APPLY = "kubectl apply -k kustomize/base"
RESTORE = "kubectl apply -k kustomize  # with the newest backup in kustomize/ca"
ROTATE = "signet rotate --ca-dir kustomize/ca && kubectl apply -k kustomize"

# From a container's arguments, its environment and its namespace to the settings of `signet run`.
SettingsParser = Callable[[list[str], dict[str, str], str], IssuerConfig]


@attrs.frozen(kw_only=True)
class Installation:
    """What `doctor` knows of one issuer, and hands to each check."""

    api: Api
    now: datetime
    namespace: str
    deployment: Json
    container: str
    config: IssuerConfig
    policy: State | None
    allowlist: Allowlist | None
    faults: dict[str, list[Fault]] = attrs.field(factory=dict)  # By pod, once its log is read.

    @classmethod
    async def find(
        cls, api: Api, namespace: str, parse: SettingsParser, now: datetime
    ) -> Self | None:
        deployments = Resource("deployments", "apps", namespace=namespace)
        if not (deployment := await api.find(deployments.path(NAME))):
            return None
        containers = deployment["spec"]["template"]["spec"]["containers"]
        container = next((c for c in containers if c["name"] == NAME), containers[0])
        words = [*container.get("command", ()), *container.get("args", ())]
        arguments = words[words.index("run") + 1 :] if "run" in words else []
        environment = await _environment(api, namespace, container)
        config = parse([_expanded(word, environment) for word in arguments], environment, namespace)
        if not config.signer_name:
            raise SettingError("its signer name is not valid")

        policy, allowlist = None, config.static_allowlist(namespace)
        if config.synced_policy:
            policy = await read_state(api, config.state_namespace)
            allowlist = policy.accepted.allowlist() if policy and policy.accepted else None
        return cls(
            api=api,
            now=now,
            namespace=namespace,
            deployment=deployment,
            container=container["name"],
            config=config,
            policy=policy,
            allowlist=allowlist,
        )

    @property
    def max_ttl(self) -> timedelta:
        return timedelta(seconds=self.config.max_ttl_seconds or 0)

    @property
    def account(self) -> Account:
        pod = self.deployment["spec"]["template"]["spec"]
        return Account(self.namespace, pod.get("serviceAccountName", "default"))

    @property
    def logs(self) -> str:
        return f"kubectl --namespace {self.namespace} logs deployment/{NAME}"


def drop_command(root: str) -> str:
    return f"signet rotate --ca-dir kustomize/ca --drop {root} && kubectl apply -k kustomize"


async def _environment(api: Api, namespace: str, container: Json) -> dict[str, str]:
    async def data_of(reference: Json) -> dict[str, str]:
        found = await api.find(CONFIG_MAPS.within(namespace).path(reference["name"]))
        return dict((found or {}).get("data", {}))

    environment: dict[str, str] = {}
    for source in container.get("envFrom", ()):
        if reference := source.get("configMapRef"):
            data = await data_of(reference)
            environment |= {source.get("prefix", "") + name: data[name] for name in data}
    for variable in container.get("env", ()):
        if reference := variable.get("valueFrom", {}).get("configMapKeyRef"):
            environment[variable["name"]] = (await data_of(reference)).get(reference["key"], "")
        else:
            environment[variable["name"]] = _expanded(variable.get("value", ""), environment)
    return environment


def _expanded(text: str, environment: dict[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda found: environment.get(found[1], found[0]), text)
