"""What `signet doctor` says of a Git policy."""

from datetime import timedelta

import pytest

from lab.git_repository import Key, Repository
from lab.processes import wait_until
from signet.policy.revision import Mode, Revision
from signet.policy.state import Accepted, Heartbeat, Refused, State
from signet.runtime.clock import now
from tests.doctor.support import config_map, deploy, logs, says
from tests.policy.support import at_depth, put_state
from tests.support import csr_path, merge, submit


def test_a_policy_that_is_absent_unsigned_or_stuck(doctor, site):
    deploy(site, "--synced-policy", allow="")
    assert says(doctor("policy"), "problem: no revision")
    commit = "a" * 40
    accepted = Accepted(Revision(commit), "signet.toml", now(), f"{site.namespace}:absent")
    state = State(
        baseline=commit, mode=Mode.NONE, accepted=accepted, refused=Refused("bad tag", now())
    )
    config_map(site, site.home, "signet-policy-state", {"state.json": state.to_json()})
    lines = doctor("policy")
    assert says(lines, "warning", "signatures are not checked")
    assert says(lines, "problem", "bad tag")
    assert says(doctor("accounts"), "absent is allowed")


def test_a_policy_whose_signer_is_revoked_is_not_called_in_force(doctor, site):
    deploy(site, "--synced-policy", allow="")
    accepted = Accepted(Revision("a" * 40), "signet.toml", now(), "")
    state = State(baseline="a" * 40, accepted=accepted, is_revoked=True)
    config_map(site, site.home, "signet-policy-state", {"state.json": state.to_json()})
    assert says(doctor("policy"), "problem", "may no longer be used")


def test_settings_that_moved_to_the_sync(doctor, site):
    deploy(site, "--policy-url=https://git.example/policy.git", allow="")
    assert says(doctor("issuer"), "problem", "belong to `signet policy sync`")


def test_a_denied_account_needs_a_release_and_not_an_apply(doctor, site):
    deploy(site, "--synced-policy", allow="")
    denied = {"type": "Denied", "status": "True", "reason": "ServiceAccount", "message": "no"}
    merge(site.plane, f"{csr_path(submit(site))}/approval", {"status": {"conditions": [denied]}})
    assert says(doctor("requests"), "ServiceAccount", "after releasing a policy")


def beat(site, **age):
    put_state(site, at_depth(1, heartbeat=Heartbeat(now() - timedelta(**age), 30)).to_json())


def test_a_sync_whose_heartbeat_is_overdue(doctor, site):
    deploy(site, "--synced-policy", allow="")
    put_state(site, at_depth(1).to_json())
    assert says(doctor("policy"), "problem", "has not checked Git yet", "kubectl apply")
    beat(site, minutes=6)
    assert says(doctor("policy"), "problem", "has not checked Git since")
    beat(site, minutes=1)
    assert doctor("policy") == ["ok: revision 000000000000 is in force $ None"]


@pytest.mark.parametrize(
    ("replicas", "ready", "words"),
    [
        (0, 0, ("problem: signet-policy-sync has no ready replica", "kubectl apply")),
        (1, 0, ("problem", "logs deployment/signet-policy-sync")),
        (1, 1, ("ok: revision",)),
    ],
)
def test_the_syncs_deployment_shows_a_stop_at_once(doctor, site, replicas, ready, words):
    deploy(site, "--synced-policy", allow="")
    beat(site, seconds=0)
    path = f"/apis/apps/v1/namespaces/{site.home}/deployments"
    spec = site.plane.admin.get(f"{path}/signet").json()["spec"] | {"replicas": replicas}
    site.plane.create(path, {"metadata": {"name": "signet-policy-sync"}, "spec": spec})
    status = {"replicas": replicas, "readyReplicas": ready}
    merge(site.plane, f"{path}/signet-policy-sync/status", {"status": status})
    assert says(doctor("policy"), *words)
    assert doctor("issuer") == ["ok: 2 of 2 replicas are ready $ None"]


@pytest.mark.parametrize("event", ["policy record behind", "policy entries not used"])
def test_what_only_an_issuer_knows_is_taken_from_its_log(doctor, site, proxy, event):
    deploy(site, "--synced-policy", allow="")
    beat(site, seconds=0)
    logs(site, proxy, {"event": event, "error": "its words"})
    [finding] = doctor("policy")
    assert finding.startswith("problem: p: its words")


def test_a_damaged_config_map_hides_no_other_check(doctor, site):
    deploy(site, "--synced-policy", allow="")
    put_state(site, "{")
    assert says(doctor("policy"), "problem", "it is damaged", "signet policy reset")
    assert says(doctor("issuer"), "ok")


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
    deploy(site, "--synced-policy", allow="")
    if fault == "Git was never up":
        served.unlink()
    sync = site.spawn(site.sync_command(*flags, "--policy-interval-seconds=1"))
    is_up = fault != "Git was never up"
    sync.wait_for("policy baseline taken on trust" if is_up else "policy check failed")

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
