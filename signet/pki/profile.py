"""The two fixed profiles of a certificate. The type of a request's key chooses between them."""

from enum import StrEnum


class Profile(StrEnum):
    """What `agent --profile` names."""

    INTERLINK = "interlink"  # Ed25519, and the SPIFFE URI alone.
    SERVICE = "service"  # ECDSA P-256, with DNS names that follow from the account.
