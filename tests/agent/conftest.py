import pytest

from signet.agent import rotator, service


@pytest.fixture(autouse=True)
def short_timers(monkeypatch):
    monkeypatch.setattr(service, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(service, "LINGER_SECONDS", 0.02)
    monkeypatch.setattr(service, "NEW_REQUEST_SECONDS", 0.05)
    monkeypatch.setattr(rotator, "UNTRUSTED_SPREAD", rotator.UNTRUSTED_SPREAD / 100)
