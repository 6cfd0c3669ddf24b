"""Whether a request gets a certificate. Pure: the same request always gets the same answer."""

from datetime import timedelta

import attrs

from signet.errors import printable
from signet.kube.csr import SigningRequest
from signet.kube.pod_request import PodRequest
from signet.pki import keys
from signet.pki.leaf import MIN_LIFETIME_SECONDS, USAGES
from signet.pki.names import DEFAULT_CLUSTER_DOMAIN, Account, SpiffeId
from signet.pki.pkcs10 import Pkcs10
from signet.pki.profile import Profile
from signet.pki.refusal import Reason, Refusal
from signet.policy.allowlist import Allowlist


@attrs.frozen
class Rules:
    """The issuer's settings that a request is reviewed against."""

    signer_name: str
    trust_domain: str
    max_ttl_seconds: int
    service_profile: bool = False
    cluster_domain: str = DEFAULT_CLUSTER_DOMAIN


@attrs.frozen
class Approved:
    """A request that has passed review. It is made only here, and the signer takes nothing else."""

    identity: SpiffeId  # From what the API server recorded, never from the request's bytes.
    public_key: keys.PublicKey
    lifetime: timedelta
    dns_names: tuple[str, ...] = ()  # For the service profile. They follow from the identity.


def review_csr(csr: SigningRequest, rules: Rules, allowlist: Allowlist) -> Approved:
    """Raises the `Refusal` of the first rule that fails."""
    identity = _identity(csr.signer_name, csr.username, rules, allowlist)
    if sorted(csr.usages) != sorted(USAGES):
        raise Refusal(Reason.USAGES, f"the usages must be exactly: {', '.join(USAGES)}")
    seconds = csr.expiration_seconds or 0
    if not MIN_LIFETIME_SECONDS <= seconds <= rules.max_ttl_seconds:
        raise Refusal(
            Reason.EXPIRATION,
            f"expirationSeconds must be given, from {MIN_LIFETIME_SECONDS}"
            f" to {rules.max_ttl_seconds}",
        )

    key, uri = Pkcs10.from_pem(csr.request).key_and_uri(allow_p256=rules.service_profile)
    if uri != str(identity):
        asked = printable(uri, 200)
        raise Refusal(Reason.IDENTITY, f"this account may ask only for {identity}, not {asked}")
    return _approve(identity, key, seconds, rules)


def review_pod(request: PodRequest, rules: Rules, allowlist: Allowlist) -> Approved:
    identity = _identity(request.signer_name, request.username, rules, allowlist)
    if request.has_annotations:
        # The API asks a signer to deny annotations that it does not know, and we know none.
        raise Refusal(Reason.ANNOTATIONS, "this signer takes no userAnnotations; remove them")
    stub = Pkcs10(request.stub_request) if request.stub_request else None
    try:
        key_info = stub.key_info if stub else request.key_info
        key = keys.public_key(key_info, allow_p256=rules.service_profile)
    except Refusal:
        p256 = "or ECDSAP256" if rules.service_profile else "(ECDSAP256 needs --service-profile)"
        raise Refusal(
            Reason.KEY_TYPE,
            f"the key is invalid, or of a type that is not signed; set keyType: ED25519 {p256}",
        ) from None
    if stub:
        stub.check_signature(key)
    else:
        keys.check_proof(key, request.proof, request.pod_uid.encode())
    seconds = min(request.max_expiration_seconds, rules.max_ttl_seconds)
    return _approve(identity, key, seconds, rules)


def _approve(identity: SpiffeId, key: keys.PublicKey, seconds: int, rules: Rules) -> Approved:
    is_service = keys.profile_of(key) is Profile.SERVICE
    dns_names = identity.account.dns_names(rules.cluster_domain) if is_service else ()
    return Approved(identity, key, timedelta(seconds=seconds), dns_names)


def _identity(signer_name: str, username: str, rules: Rules, allowlist: Allowlist) -> SpiffeId:
    if signer_name != rules.signer_name:
        raise Refusal(Reason.SIGNER_NAME, f"the signer name must be {rules.signer_name}")
    if not (account := Account.from_username(username)):
        raise Refusal(
            Reason.USERNAME,
            f"the requester must be a service account, not {printable(username, 200)}",
        )
    if not allowlist.allows(account):
        raise Refusal(Reason.SERVICE_ACCOUNT, f"{account} must be on the issuer's allowlist")
    return SpiffeId(rules.trust_domain, account)
