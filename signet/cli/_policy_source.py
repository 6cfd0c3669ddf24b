"""The settings of `policy sync` that say where the policy comes from."""

from collections.abc import Callable
from typing import Any

import attrs
import click

from signet.cli._settings import PATH, F, Parsed, group, setting
from signet.policy.revision import Mode, commit_id
from signet.policy_sync.source import Source, Url, branch_name, tree_path

_FIELDS = attrs.fields_dict(Source)


def _policy(field: str, meaning: str, kind: object) -> Callable[[F], F]:
    """The setting for one field of `Source`, with that field's default."""
    default = _FIELDS[field].default
    return setting(
        f"--policy-{field.replace('_', '-')}",
        f"SIGNET_POLICY_{field.upper()}",
        meaning,
        type=kind,
        required=default is attrs.NOTHING,
        **({} if default in (None, attrs.NOTHING) else {"default": str(default)}),
    )


settings = group(
    _policy("url", "The Git repository that holds the policy.", Parsed("url", Url.parse)),
    _policy("branch", "The branch to follow.", Parsed("name", branch_name)),
    _policy("path", "The policy file in the repository.", Parsed("path", tree_path)),
    _policy("require", "What must be signed.", click.Choice([m.value for m in Mode])),
    _policy("tag_pattern", "Which tags are releases.", Parsed("glob", str)),
    _policy("signers", "The trusted keys: an OpenSSH allowed-signers file.", PATH),
    _policy("revoked", "Revoked keys: public keys, or a KRL.", PATH),
    _policy("credential", "A file with a read-only SSH key or HTTPS token.", PATH),
    _policy("known_hosts", "The SSH server's public keys.", PATH),
    _policy("ca_bundle", "The HTTPS server's CA, in place of the system's.", PATH),
    _policy("interval_seconds", "How often to fetch.", click.IntRange(1, 86400)),
    _policy("baseline", "Accept no older revision.", Parsed("commit", commit_id)),
)


def source(**given: Any) -> Source:
    """`given` holds the values of `settings`."""
    return Source(**{field: given[f"policy_{field}"] for field in _FIELDS})
