"""Stored policies for tests, and ways to look at the ConfigMap."""

from datetime import UTC, datetime

from hypothesis import strategies as st

from signet.kube.resources import CONFIG_MAPS
from signet.policy.revision import AllowedSigner, Mode, Revision
from signet.policy.state import Accepted, State
from tests.support import merge, until

THEN = datetime(2030, 1, 1, tzinfo=UTC)
DENIED = [("Denied", "ServiceAccount")]


def texts(*pieces, **size):
    """Unlike `st.text`, this needs no Unicode tables, which take seconds to build."""
    return st.lists(st.sampled_from(pieces), **size).map("".join)


def at_depth(depth, entries="shop:web", **fields):
    revision = Revision(f"{depth:040}", "release", AllowedSigner("ops", "key"))
    accepted = Accepted(revision, "signet.toml", THEN, entries)
    return State(
        baseline=revision.commit, depth=depth, mode=Mode.SIGNED_TAG, accepted=accepted, **fields
    )


def state_path(site):
    return CONFIG_MAPS.within(site.home).path("signet-policy-state")


def put_state(site, text):
    """Create or replace the ConfigMap, as the administrator."""
    content = {"metadata": {"name": "signet-policy-state"}, "data": {"state.json": text}}
    if site.plane.admin.get(state_path(site)).is_success:
        merge(site.plane, state_path(site), content)
    else:
        site.plane.create(CONFIG_MAPS.within(site.home).path(), content)


def stored_state(site):
    found = site.plane.admin.get(state_path(site))
    return State.from_json(found.json()["data"]["state.json"]) if found.is_success else None


def metric(daemon, name):
    [sample] = (s for family in daemon.metrics() for s in family.samples if s.name == name)
    return sample


async def in_force(issuer, commit):
    await until(lambda: metric(issuer, "signet_policy_info").labels["revision"] == commit)


async def problem(daemon, words):
    await until(lambda: any(words in each for each in daemon.problems()))
