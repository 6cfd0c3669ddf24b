"""How a setting is declared, and the settings that several commands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from signet.errors import SettingError, SignetError
from signet.pki import names
from signet.runtime import files
from signet.runtime.address import Address

if TYPE_CHECKING:
    from signet.kube.cluster import Selection

F = TypeVar("F", bound=Callable[..., Any])
DEFAULT_NAMESPACE = "signet-system"
MAX_SECONDS = 2**31 - 1  # The API holds lifetimes as int32.
_CONTEXT = "signet.context"


class Parsed(click.ParamType[Any]):
    """A value that one of our own parsers checks."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(_trimmed(str(value)))
        except SettingError as error:
            self.fail(str(error), param, ctx)


class _Path(Parsed):
    """A path, which the shell can complete."""

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> Any:
        return click.Path().shell_complete(ctx, param, incomplete)


class _Setting(click.Option):
    """An option whose variable is trimmed, and counts as unset when blank."""

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        # `doctor` gives a container's environment as the context's object.
        environment = os.environ if ctx.obj is None else ctx.obj
        return _trimmed(environment.get(str(self.envvar or ""), "")) or None

    def value_from_envvar(self, ctx: click.Context) -> Any:
        # Click would split a list at spaces; its parser does the splitting instead.
        value = self.resolve_envvar_value(ctx)
        return [value] if value and self.multiple else value


def setting(flag: str, variable: str | None, meaning: str, **details: Any) -> Callable[[F], F]:
    """A flag and its environment variable; the flag wins. Help shows both, and the default."""
    shown = {"show_default": True, "show_envvar": bool(variable)}
    return click.option(flag, cls=_Setting, envvar=variable, help=meaning, **shown | details)


def group(*settings: Callable[[F], F]) -> Callable[[F], F]:
    """Several settings as one decorator."""

    def decorate(command: F) -> F:
        for add in reversed(settings):
            command = add(command)
        return command

    return decorate


def example(*lines: str) -> str:
    """A command's epilog."""
    return "\n  ".join(("\b\nExample:", *lines))


def _trimmed(text: str) -> str:
    """Values that come from files bring their line endings and byte-order marks along."""
    return text.removeprefix("\ufeff").strip()


def _optional_address(text: str) -> Address | None:
    return None if text.lower() == "none" else Address.parse(text)


PATH = _Path("path", files.path_from)
ADDRESS = Parsed("ip:port", Address.parse)
OPTIONAL_ADDRESS = Parsed("ip:port|none", _optional_address)
NAMESPACE = Parsed("name", names.namespace_name)
NAME = Parsed("name", names.object_name)
TRUST_DOMAIN = Parsed("domain", names.trust_domain)


def _note_context(ctx: click.Context, _: click.Parameter, name: str | None) -> None:
    ctx.meta[_CONTEXT] = name


def _with_context(ctx: click.Context, _: click.Parameter, file: Path | None) -> "Selection":
    from signet.kube.cluster import NamedContext

    return NamedContext(name, file) if (name := ctx.meta.get(_CONTEXT)) else file


# Both flags reach the command as one value, `kubeconfig`, which `cluster.find` takes.
kubeconfig = group(
    setting(
        "--kubeconfig",
        None,
        "How to reach the cluster.",
        type=PATH,
        callback=_with_context,
        show_default="KUBECONFIG, ~/.kube/config, then the pod's service account;"
        " `run`, `agent` and `policy sync` prefer that account to ~/.kube/config",
    ),
    setting(
        "--context",
        None,
        "Which of the kubeconfig's contexts to use.",
        metavar="NAME",
        callback=_note_context,
        is_eager=True,
        expose_value=False,
        show_default="its current-context",
    ),
)
signer_name = setting(
    "--signer-name",
    "SIGNET_SIGNER_NAME",
    "The name that requests are addressed to.",
    type=Parsed("domain/name", names.signer_name),
    default="example.com/signet",
)
state_namespace = setting(
    "--state-namespace",
    "SIGNET_STATE_NAMESPACE",
    "The namespace of the issuer's own ConfigMaps.",
    type=NAMESPACE,
    show_default="its pod's namespace, or else signet-system",
)
listeners = group(
    setting(
        "--health-address",
        "SIGNET_HEALTH_ADDRESS",
        "Serves /healthz and /readyz.",
        type=ADDRESS,
        default="0.0.0.0:8080",
    ),
    setting(
        "--metrics-address",
        "SIGNET_METRICS_ADDRESS",
        "Serves /metrics.",
        type=OPTIONAL_ADDRESS,
        default="none",
    ),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
yes = click.option("--yes", is_flag=True, help="Do not ask first.")


def home_namespace(given: str | None) -> str:
    """The value of --state-namespace, with its default."""
    from signet.kube.cluster import own_namespace, uses_pod_account

    # An operator's command that uses a kubeconfig may run in an unrelated pod, or cluster.
    ctx = click.get_current_context()
    is_issuers_pod = ctx.command.name in ("run", "sync") or uses_pod_account(
        ctx.params.get("kubeconfig"), for_operator=True
    )
    return given or (is_issuers_pod and own_namespace()) or DEFAULT_NAMESPACE


def confirm(question: str, *, yes: bool) -> None:
    try:
        agreed = yes or click.confirm(question, err=True)
    except click.Abort:
        click.echo(err=True)  # Ends the question's line.
        agreed = False
    if not agreed:
        raise SignetError("not confirmed, so nothing was changed; --yes skips the question")
