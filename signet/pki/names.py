"""Service accounts, their SPIFFE IDs, and the other names that settings hold."""

import re
from typing import Self

import attrs

from signet.errors import SettingError, printable
from signet.pki.refusal import Reason, Refusal

DEFAULT_CLUSTER_DOMAIN = "cluster.local"

_LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(?:\.{_LABEL})*"
_DNS_LABEL = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
# What the longest account leaves of the 253 characters of a DNS name.
_MAX_CLUSTER_DOMAIN = 253 - len(f"*.{'a' * 63}.{'n' * 63}.svc.")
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


def cluster_domain(text: str) -> str:
    rule = "a name such as cluster.local: lower-case labels of up to 63 letters, digits and '-'"
    pattern = rf"(?:{_DNS_LABEL}\.)*(?![0-9]+$){_DNS_LABEL}"
    _checked(text, "cluster domain", pattern, _MAX_CLUSTER_DOMAIN, rule)
    # Under the domain svc, db.shop.svc.svc would also match *.shop.svc.svc, of the account
    # svc:shop. With the label anywhere else, the same can happen between two clusters' domains.
    if "svc" in text.split("."):
        raise SettingError(
            f"with the label svc in '{text}', one DNS name could stand for two accounts;"
            " give only what follows .svc. in a Service's name, such as cluster.local"
        )
    return text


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

    def dns_names(self, domain: str) -> tuple[str, ...]:
        """The service profile's names, under a valid cluster domain. No other account has any.

        A short form such as db.shop is left out, since it could be a name on the internet.
        """
        # The account a.db would get a.db.shop.svc, which is the account db's by its wildcard.
        if not re.fullmatch(_DNS_LABEL, self.name):
            raise Refusal(
                Reason.DNS_NAME,
                f"the service profile needs an account whose name is one DNS label, unlike {self};"
                " use one with no '.' and at most 63 characters",
            )
        name = f"{self.name}.{self.namespace}.svc"
        return name, f"*.{name}", f"{name}.{domain}", f"*.{name}.{domain}"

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
