"""Proof that the issuer has looked at something, for tests in which it must then do nothing."""

import inspect

import pytest

from signet.issuer.signing.backlog import Backlog
from signet.issuer.trust.root_rotator import RootRotator
from signet.issuer.when_served import WhenServed
from tests.support import until


def finished_calls(monkeypatch, owner, method):
    """A list that gains the result of each call of a coroutine method. The call is unchanged."""
    results, real = [], getattr(owner, method)
    assert inspect.iscoroutinefunction(real)

    async def watched(*arguments):
        results.append(result := await real(*arguments))
        return result

    monkeypatch.setattr(owner, method, watched)
    return results


async def one_more(calls):
    """Waits for a whole call that begins after now."""
    target = len(calls) + 2
    await until(lambda: len(calls) >= target)


@pytest.fixture
def reviews(monkeypatch):
    """The outcome of each look at a request: a `Requeue` if it was left pending."""
    return finished_calls(monkeypatch, Backlog, "reconcile")


@pytest.fixture
def journal_looks(monkeypatch):
    return finished_calls(monkeypatch, RootRotator, "_reconcile")


@pytest.fixture
def discoveries(monkeypatch):
    return finished_calls(monkeypatch, WhenServed, "_discover")
