"""What `signet doctor` says of a Git policy."""

from signet.policy.selection import Revision
from signet.policy.source import Mode
from signet.policy.state import Accepted, Refused, State
from signet.runtime.clock import now
from tests.diagnosis.support import config_map, deploy, says


def test_a_policy_that_is_absent_unsigned_or_stuck(doctor, site):
    deploy(site, "--policy-url=file:///policy", allow="")
    assert says(doctor("policy"), "problem: no revision")
    commit = "a" * 40
    accepted = Accepted(Revision(commit), "signet.toml", now(), f"{site.namespace}:absent")
    state = State(
        floor=commit, mode=Mode.NONE, accepted=accepted, refused=Refused("bad tag", now())
    )
    config_map(site, site.home, "signet-policy-state", {"state.json": state.dump()})
    lines = doctor("policy")
    assert says(lines, "warning", "signatures are not checked")
    assert says(lines, "problem", "bad tag")
    assert says(doctor("accounts"), "absent is allowed")


def test_a_policy_whose_signer_is_revoked_is_not_called_in_force(doctor, site):
    deploy(site, "--policy-url=file:///policy", allow="")
    accepted = Accepted(Revision("a" * 40), "signet.toml", now(), "")
    state = State(floor="a" * 40, accepted=accepted, is_barred=True)
    config_map(site, site.home, "signet-policy-state", {"state.json": state.dump()})
    assert says(doctor("policy"), "problem", "may no longer be used")
