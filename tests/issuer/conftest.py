import pytest

from signet.issuer import when_served
from signet.issuer.signing import csr, signer
from signet.issuer.trust import ca_loader


@pytest.fixture(autouse=True)
def short_timers(monkeypatch):
    """Seconds become moments, so that a test can see several rounds of each timer."""
    monkeypatch.setattr(ca_loader, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(csr, "PEER_GRACE_SECONDS", 0.05)
    monkeypatch.setattr(signer, "PROBE_SECONDS", 0.02)
    monkeypatch.setattr(when_served, "LOOK_SECONDS", 0.05)
