"""Certificate requests, through review. cryptography's own parser is the second opinion."""

import ssl

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from lab.fuzz.samples import KEY
from lab.fuzz.target import Target, rejecting
from signet.issuer.signing.review import Rules, review_csr, review_pod
from signet.kube.csr import SigningRequest
from signet.kube.objects import Metadata
from signet.kube.pod_request import PodRequest
from signet.pki.keys import ED25519
from signet.pki.leaf import USAGES
from signet.pki.names import Account
from signet.pki.refusal import Refusal
from signet.policy.allowlist import Allowlist

_SIGNER, _ACCOUNT = "example.com/signet", Account("shop", "web")
_RULES, _ALLOWED = Rules(_SIGNER, "example.com", 3600), Allowlist.of([_ACCOUNT])
_METADATA = Metadata("web", "1")
_NAMES = x509.SubjectAlternativeName(
    [x509.UniformResourceIdentifier("spiffe://example.com/ns/shop/sa/web")]
)
_EMPTY = x509.CertificateSigningRequestBuilder(x509.Name([]))
_STUB = _EMPTY.sign(KEY, None)
_CSRS = [_EMPTY.add_extension(_NAMES, critical).sign(KEY, None) for critical in (True, False)]


def csr_pem(data: bytes) -> None:
    csr = SigningRequest(_METADATA, _SIGNER, _ACCOUNT.username, None, tuple(USAGES), 3600, data)
    with rejecting(Refusal):
        approved = review_csr(csr, _RULES, _ALLOWED)
    theirs = x509.load_pem_x509_csr(data)
    assert theirs.is_signature_valid
    assert theirs.public_key() == approved.public_key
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
    assert approved.public_key == KEY.public_key()
    info = data[2 + (data[1] & 0x7F if data[1] > 0x7F else 0) : -len(_signature(b""))]
    assert data == _signed(info)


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
    return ED25519 + b"\x03\x41\x00" + KEY.sign(info)


AS_SENT: Target = {
    csr_pem: [csr.public_bytes(Encoding.PEM) for csr in _CSRS],
    csr_der: [csr.public_bytes(Encoding.DER) for csr in _CSRS],
    pod_stub: [_STUB.public_bytes(Encoding.DER)],
}
RESIGNED: Target = {
    resigned_csr: [csr.tbs_certrequest_bytes for csr in _CSRS],
    resigned_pod_stub: [_STUB.tbs_certrequest_bytes],
}
