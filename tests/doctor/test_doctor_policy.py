"""What `signet doctor` says of a Git policy."""

import pytest

from lab.git_repository import Key, Repository
from lab.processes import wait_until
from signet.policy.state import Accepted, Refused, State
from signet.policy_sync.selection import Revision
from signet.policy_sync.source import Mode
from signet.runtime.clock import now
from tests.doctor.support import config_map, deploy, says


def test_a_policy_that_is_absent_unsigned_or_stuck(doctor, site):
    deploy(site, "--synced-policy", allow="")
    assert says(doctor("policy"), "problem: no revision")
    commit = "a" * 40
    accepted = Accepted(Revision(commit), "signet.toml", now(), f"{site.namespace}:absent")
    state = State(
        floor=commit, mode=Mode.NONE, accepted=accepted, refused=Refused("bad tag", now())
    )
    config_map(site, site.home, "signet-policy-state", {"state.json": state.to_json()})
    lines = doctor("policy")
    assert says(lines, "warning", "signatures are not checked")
    assert says(lines, "problem", "bad tag")
    assert says(doctor("accounts"), "absent is allowed")


def test_a_policy_whose_signer_is_revoked_is_not_called_in_force(doctor, site):
    deploy(site, "--synced-policy", allow="")
    accepted = Accepted(Revision("a" * 40), "signet.toml", now(), "")
    state = State(floor="a" * 40, accepted=accepted, is_barred=True)
    config_map(site, site.home, "signet-policy-state", {"state.json": state.to_json()})
    assert says(doctor("policy"), "problem", "may no longer be used")


@pytest.mark.e2e
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("Git is down", "cannot fetch"),
        ("Git was never up", "cannot fetch"),
        ("the signers file is broken", "line 1 is not a signer"),
        ("a lightweight tag", "is lightweight"),
        ("the branch was not pushed", "does not name a commit on main"),
    ],
)
def test_what_keeps_a_removal_out_shows_until_it_is_mended(
    doctor, signet, site, tmp_path, fault, words
):
    def status(*flags):
        where = (f"--kubeconfig={site.plane.admin_kubeconfig}", f"--state-namespace={site.home}")
        return signet("policy", "status", *flags, *where).out

    ops, repository = Key.generate(tmp_path / "ops"), Repository(tmp_path / "policy")
    (signers := tmp_path / "signers").write_text(ops.signer_line())
    (served := tmp_path / "served").symlink_to(repository.path)
    repository.release("release-1", ops, f"{site.namespace}:web")
    removal = repository.commit()
    flags = (f"--policy-url=file://{served}", f"--policy-signers={signers}")
    site.grant_issuer("signet-policy")
    deploy(site, *flags, allow="")
    if fault == "Git was never up":
        served.unlink()
    issuer = site.spawn(site.issuer_command(*flags, "--policy-interval-seconds=1", allow=()))
    issuer.wait_for("policy check failed" if fault == "Git was never up" else "policy in force")

    if fault == "Git is down":
        served.unlink()
    elif fault == "the signers file is broken":
        signers.write_text("oops")
    elif fault == "a lightweight tag":
        repository.git("tag", "release-2")
    elif fault == "the branch was not pushed":
        repository.rewind("HEAD^")
        repository.tag("release-2", ops, removal)

    wait_until(lambda: words in status(), "`policy status` to show it")
    assert words in status("--json")
    assert says(lines := doctor("policy"), "problem", words)
    assert not says(lines, "ok: ")

    if not served.exists():
        served.symlink_to(repository.path)
    signers.write_text(ops.signer_line())
    repository.rewind(removal)
    repository.tag("release-3", ops)
    wait_until(lambda: removal in status(), "the removal")
    assert doctor("policy") == [f"ok: revision {removal[:12]} is in force $ None"]
