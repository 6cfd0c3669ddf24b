"""PodCertificateRequests as kubelet would make them. From an administrator, no pod is needed."""

import base64
import secrets
import uuid
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from lab.site import Site
from signet.pki import keys
from signet.pki.profile import Profile


def pod_requests_path(site: Site) -> str:
    return f"/apis/certificates.k8s.io/v1alpha1/namespaces/{site.namespace}/podcertificaterequests"


def pod_request(
    site: Site, account: str = "web", profile: Profile = Profile.INTERLINK, **spec: Any
) -> dict[str, Any]:
    """A good v1alpha1 request with a new key. `spec` overrides its fields; bytes are encoded."""
    key, name, pod_uid = keys.generate(profile), secrets.token_hex(8), str(uuid.uuid4())
    if isinstance(key, ec.EllipticCurvePrivateKey):
        proof = key.sign(pod_uid.encode(), ec.ECDSA(SHA256()))
    else:
        proof = key.sign(pod_uid.encode())
    good = {
        "signerName": site.signer_name,
        "podName": f"pod-{name}",
        "podUID": pod_uid,
        "serviceAccountName": account,
        "serviceAccountUID": str(uuid.uuid4()),
        "nodeName": "n1",
        "nodeUID": str(uuid.uuid4()),
        "pkixPublicKey": key.public_key().public_bytes(
            Encoding.DER, PublicFormat.SubjectPublicKeyInfo
        ),
        "proofOfPossession": proof,
    }
    return {
        "metadata": {"name": f"req-{name}", "namespace": site.namespace},
        "spec": {
            field: base64.b64encode(value).decode() if isinstance(value, bytes) else value
            for field, value in (good | spec).items()
        },
    }
