"""Why a request gets no certificate. The codes are stable: programs match on them."""

from enum import StrEnum


class Reason(StrEnum):
    """The `reason` of a Denied or Failed condition."""

    SIGNER_NAME = "SignerName"
    USERNAME = "Username"
    SERVICE_ACCOUNT = "ServiceAccount"
    USAGES = "Usages"
    EXPIRATION = "Expiration"
    MALFORMED = "MalformedCsr"
    PUBLIC_KEY = "PublicKey"
    SUBJECT = "Subject"
    EXTENSIONS = "Extensions"
    SIGNATURE = "CsrSignature"
    IDENTITY = "Identity"
    DNS_NAME = "DnsName"
    ISSUANCE = "Issuance"
    # Kubernetes defines these two, for pod certificates.
    KEY_TYPE = "UnsupportedKeyType"
    ANNOTATIONS = "InvalidUnverifiedUserAnnotations"


class Refusal(Exception):
    """A request breaks a rule of the profile. Unlike a `SignetError`, it is never retried."""

    def __init__(self, reason: Reason, expected: str) -> None:
        super().__init__(f"{reason}: {expected}")
        self.reason = reason
        self.detail = expected
