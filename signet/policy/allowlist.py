"""The service accounts that may have an identity."""

from collections.abc import Collection, Iterable
from typing import Self

import attrs

from signet.errors import SettingError, printable
from signet.pki.names import Account, namespace_name

EVERY_ACCOUNT = "*"

# One account, or the name of a namespace all of whose accounts are meant.
Entry = Account | str


@attrs.frozen
class Allowlist:
    """Single service accounts, and namespaces all of whose accounts are allowed."""

    accounts: frozenset[Account]
    # Where the list came from, as fields for each decision's log line.
    provenance: dict[str, str] = attrs.field(factory=dict)
    whole_namespaces: frozenset[str] = frozenset()

    @classmethod
    def of(cls, entries: Collection[Entry]) -> Self:
        return cls(
            accounts=frozenset(each for each in entries if isinstance(each, Account)),
            whole_namespaces=frozenset(each for each in entries if isinstance(each, str)),
        )

    @classmethod
    def parse(cls, values: Iterable[str], issuer_namespaces: Collection[str] = ()) -> Self:
        """Entries of the form `<namespace>:<name>` or `<namespace>:*`, between commas or lines."""
        texts = [t.strip() for value in values for t in value.replace("\n", ",").split(",")]
        if not any(texts):
            raise SettingError("the list is empty; name an account as <namespace>:<name>")
        return cls.of([entry(*_halves(text), issuer_namespaces) for text in texts if text])

    def allows(self, account: Account) -> bool:
        return account in self.accounts or account.namespace in self.whole_namespaces

    @property
    def namespaces(self) -> frozenset[str]:
        return self.whole_namespaces | {account.namespace for account in self.accounts}

    @property
    def entries(self) -> list[str]:
        """In the form that `parse` takes."""
        wildcards = (f"{namespace}:{EVERY_ACCOUNT}" for namespace in self.whole_namespaces)
        return sorted([*map(str, self.accounts), *wildcards])


def entry(namespace: str, name: str, issuer_namespaces: Collection[str]) -> Entry:
    if EVERY_ACCOUNT in namespace:
        raise SettingError("a namespace is never a wildcard; name each one")
    if name != EVERY_ACCOUNT:
        return Account(namespace, name)
    if namespace_name(namespace).startswith("kube-") or namespace in issuer_namespaces:
        owner = "the issuer" if namespace in issuer_namespaces else "Kubernetes"
        raise SettingError(
            f"'*' is not taken for {namespace}, where {owner} runs; name each account"
        )
    return namespace


def _halves(text: str) -> tuple[str, str]:
    if text.count(":") != 1:
        raise SettingError(f"'{printable(text, 80)}' is not of the form <namespace>:<name>")
    namespace, name = text.split(":")
    return namespace.strip(), name.strip()
