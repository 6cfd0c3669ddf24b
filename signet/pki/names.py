"""Service accounts, their SPIFFE IDs, and the other names that settings hold."""

import re
from typing import Self

import attrs

from signet.errors import SettingError, printable

_LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_USERNAME_PREFIX = "system:serviceaccount:"


def _checked(text: str, kind: str, pattern: str, longest: int, rule: str) -> str:
    if len(text) > longest or not re.fullmatch(pattern, text):
        raise SettingError(
            f"'{printable(text, 80)}' is not a {kind}; use {rule}, at most {longest} characters"
        )
    return text


def namespace_name(text: str) -> str:
    return _checked(text, "namespace", _LABEL, 63, "lower-case letters, digits and inner '-'")


def object_name(text: str) -> str:
    rule = "lower-case letters, digits, and inner '-' or '.'"
    return _checked(text, "Kubernetes name", _SUBDOMAIN, 253, rule)


def trust_domain(text: str) -> str:
    rule = "a bare name such as example.com: lower-case letters, digits, '.', '-' and '_'"
    return _checked(text, "trust domain", r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*", 255, rule)


def signer_name(text: str) -> str:
    pattern = rf"{_LABEL}(?:\.{_LABEL})+/{_SUBDOMAIN}"
    _checked(text, "signer name", pattern, 317, "the lower-case form example.com/signet")
    if f".{text.partition('/')[0]}".endswith(".kubernetes.io"):
        raise SettingError(f"{text} belongs to Kubernetes; use a signer name in your own domain")
    return text


@attrs.frozen(order=True)
class Account:
    """A Kubernetes service account, with a valid namespace and name."""

    namespace: str = attrs.field(converter=namespace_name)
    name: str = attrs.field(converter=object_name)

    @classmethod
    def from_username(cls, username: str) -> Self | None:
        """None for any user that is not a service account."""
        if not username.startswith(_USERNAME_PREFIX):
            return None
        namespace, _, name = username.removeprefix(_USERNAME_PREFIX).partition(":")
        try:
            return cls(namespace, name)
        except SettingError:
            return None

    @property
    def username(self) -> str:
        return f"{_USERNAME_PREFIX}{self}"

    def __str__(self) -> str:
        return f"{self.namespace}:{self.name}"


@attrs.frozen
class SpiffeId:
    """The identity of a service account: spiffe://<domain>/ns/<namespace>/sa/<name>."""

    trust_domain: str = attrs.field(converter=trust_domain)
    account: Account

    @classmethod
    def parse(cls, uri: str) -> Self:
        if not (match := re.fullmatch("spiffe://([^/]*)/ns/([^/]*)/sa/([^/]*)", uri)):
            raise SettingError(
                "the identity must be one spiffe://<domain>/ns/<namespace>/sa/<name>"
            )
        return cls(match[1], Account(match[2], match[3]))

    def __str__(self) -> str:
        return f"spiffe://{self.trust_domain}/ns/{self.account.namespace}/sa/{self.account.name}"
