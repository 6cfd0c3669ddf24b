"""Certificate requests, through review. cryptography's own parser is the second opinion."""

import ssl

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from lab.fuzz.samples import KEY
from lab.fuzz.target import Target, rejecting
from signet.issuer.signing.review import Rules, review_csr, review_pod
from signet.kube.csr import SigningRequest
from signet.kube.objects import Metadata
from signet.kube.pod_request import PodRequest
from signet.pki import der
from signet.pki.keys import ECDSA_SHA256, ED25519
from signet.pki.leaf import USAGES
from signet.pki.names import Account
from signet.pki.refusal import Refusal
from signet.policy.allowlist import Allowlist

_SIGNER, _ACCOUNT = "example.com/signet", Account("shop", "web")
_RULES = Rules(_SIGNER, "example.com", 3600, service_profile=True)
_ALLOWED = Allowlist.of([_ACCOUNT])
_METADATA = Metadata("web", "1")
_NAMES = x509.SubjectAlternativeName(
    [x509.UniformResourceIdentifier("spiffe://example.com/ns/shop/sa/web")]
)
_EMPTY = x509.CertificateSigningRequestBuilder(x509.Name([]))
_P256_KEY = ec.derive_private_key(2**200 + 1, ec.SECP256R1())
_P256_POINT = _P256_KEY.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
_ECDSA = ec.ECDSA(SHA256())
_BUILDERS = [_EMPTY, *(_EMPTY.add_extension(_NAMES, critical) for critical in (True, False))]
_REQUESTS = [r for b in _BUILDERS for r in (b.sign(KEY, None), b.sign(_P256_KEY, SHA256()))]
_STUBS, _CSRS = _REQUESTS[:2], _REQUESTS[2:]


def csr_pem(data: bytes) -> None:
    csr = SigningRequest(_METADATA, _SIGNER, _ACCOUNT.username, None, tuple(USAGES), 3600, data)
    with rejecting(Refusal):
        approved = review_csr(csr, _RULES, _ALLOWED)
    theirs = x509.load_pem_x509_csr(data)
    assert theirs.is_signature_valid
    assert theirs.public_key() == approved.public_key
    assert bool(approved.dns_names) == isinstance(approved.public_key, ec.EllipticCurvePublicKey)
    assert not theirs.subject
    assert [extension.value for extension in theirs.extensions] == [_NAMES]
    assert theirs.public_bytes(Encoding.PEM).split() == data.split()


def csr_der(data: bytes) -> None:
    armoured = ssl.DER_cert_to_PEM_cert(data).replace("CERTIFICATE", "CERTIFICATE REQUEST")
    csr_pem(armoured.encode())


def pod_stub(data: bytes) -> None:
    """Only a stub's key is used, so it may hold what cryptography would refuse."""
    pod = PodRequest("shop", _METADATA, _SIGNER, "web", "web-0", "uid", 3600, False, data, b"", b"")
    with rejecting(Refusal):
        approved = review_pod(pod, _RULES, _ALLOWED)
    info, algorithm, bits = der.members(data)
    if approved.public_key == KEY.public_key():
        assert data == _signed(info)
    else:  # An ECDSA key has many signatures for one message.
        assert (approved.public_key, algorithm) == (_P256_KEY.public_key(), ECDSA_SHA256)
        _P256_KEY.public_key().verify(bits[3:], info, _ECDSA)


def resigned_csr(info: bytes) -> None:
    csr_der(_signed(info))


def resigned_pod_stub(info: bytes) -> None:
    pod_stub(_signed(info))


def _signed(info: bytes) -> bytes:
    """No mutation keeps a signature valid, so what lies behind that check needs a new one."""
    content = info + _signature(info)
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8)
    long_form = bytes([0x80 + len(size)]) if len(content) > 0x7F else b""  # X.690 §8.1.3
    return b"\x30" + long_form + size + content


def _signature(info: bytes) -> bytes:
    if _P256_POINT in info:
        return ECDSA_SHA256 + der.encode(der.BIT_STRING, b"\0", _P256_KEY.sign(info, _ECDSA))
    return ED25519 + b"\x03\x41\x00" + KEY.sign(info)


AS_SENT: Target = {
    csr_pem: [csr.public_bytes(Encoding.PEM) for csr in _CSRS],
    csr_der: [csr.public_bytes(Encoding.DER) for csr in _CSRS],
    pod_stub: [stub.public_bytes(Encoding.DER) for stub in _STUBS],
}
RESIGNED: Target = {
    resigned_csr: [csr.tbs_certrequest_bytes for csr in _CSRS],
    resigned_pod_stub: [stub.tbs_certrequest_bytes for stub in _STUBS],
}
