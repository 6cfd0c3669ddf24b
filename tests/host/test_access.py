"""`doctor` and `host list` name the hosts that lack a permission, and their remedy works."""

import json
import shlex

import pytest

from lab import roles
from lab.fault_proxy import FORWARD, reply
from lab.processes import wait_until
from lab.roles import RBAC
from tests.doctor.support import deploy
from tests.host.support import new_root, publish

BUNDLE = {
    "apiGroups": [""],
    "resources": ["configmaps"],
    "verbs": ["get"],
    "resourceNames": ["interlink-trust-bundle"],
}


@pytest.fixture
def doctor(site, signet, admin):
    deploy(site, "--publish-bundle=interlink-trust-bundle", allow="web database")

    def examine(kubeconfig=admin):
        done = signet("doctor", "--json", f"--namespace={site.home}", kubeconfig)
        findings = json.loads(done.out)["findings"]
        return [finding for finding in findings if finding["subject"] == "hosts"]

    return examine


@pytest.fixture
def listed(site, signet, admin):
    def problem_of(name, kubeconfig=admin):
        flags = ("--json", kubeconfig, f"--state-namespace={site.home}")
        hosts = json.loads(signet("host", "list", *flags).out)
        return next(host["problem"] for host in hosts if host["name"] == name)

    return problem_of


def with_the_roles_of_0_2(site):
    """It read the bundle by a Role in the issuer's namespace, and not the cluster's CA."""
    name, place = f"signet-host:{site.namespace}:database", f"{RBAC}/namespaces/{site.home}"
    site.plane.create(f"{place}/roles", {"metadata": {"name": name}, "rules": [BUNDLE]})
    subject = {"kind": "ServiceAccount", "namespace": site.namespace, "name": "database"}
    binding = {"roleRef": {"kind": "Role", "name": name}, "subjects": [subject]}
    site.plane.create(f"{place}/rolebindings", {"metadata": {"name": name}} | binding)
    for plural in ("clusterrolebindings", "clusterroles"):
        site.plane.admin.delete(f"{RBAC}/{plural}/{name}:trust")


def with_that_role_lost(site):
    with_the_roles_of_0_2(site)
    for plural in ("rolebindings", "roles"):
        site.plane.admin.delete(f"{RBAC}/namespaces/{site.home}/{plural}").raise_for_status()


def with_no_permission_to_ask(site):
    binding = f"{RBAC}/clusterrolebindings/signet-host:{site.namespace}:database"
    site.plane.admin.delete(binding).raise_for_status()


@pytest.mark.e2e  # It runs eight commands.
@pytest.mark.parametrize(
    ("change", "level", "consequence"),
    [
        (with_the_roles_of_0_2, "warning", "may not outlast a new cluster CA"),
        (with_that_role_lost, "problem", "cannot read the trust bundle"),
        (with_no_permission_to_ask, "problem", "cannot request certificates"),
    ],
)
def test_a_missing_permission_is_named_and_granted_without_a_visit(
    enrolled, site, signet, admin, doctor, listed, change, level, consequence
):
    change(site)
    [finding] = wait_until(lambda: [f for f in doctor() if f["level"] == level], "a finding", 10)
    assert enrolled.name in finding["message"]
    assert consequence in finding["message"]
    assert consequence in listed(enrolled.name)
    rows = signet("host", "list", admin).out.splitlines()
    assert any(enrolled.name in row and finding["remedy"] in row for row in rows)

    remedy = [*shlex.split(finding["remedy"])[1:], admin]
    assert "Bound ClusterRole" in signet(*remedy).out
    wait_until(lambda: [finding["level"] for finding in doctor()] == ["ok"], "the permission")
    assert listed(enrolled.name) is None
    assert "has the permissions" in signet(*remedy).out
    publish(site, roots := site.bundle_file.read_text() + new_root(site))
    wait_until(lambda: enrolled.state.bundle_file.read_text() == roots, "the new root")


@pytest.mark.parametrize("account", ["stranger", "$(not; a name)"])
def test_a_tenants_secret_makes_no_finding(site, doctor, listed, account):
    metadata = {
        "name": "forged",
        "labels": {"signet/host": site.namespace, "signet/enrollment": "0" * 16},
        "annotations": {"kubernetes.io/service-account.name": account},
        "finalizers": ["example.com/keep"],  # From the token controller, which finds no account.
    }
    secret = {"metadata": metadata, "type": "kubernetes.io/service-account-token"}
    site.plane.create(f"/api/v1/namespaces/{site.namespace}/secrets", secret)
    assert doctor() == []
    assert "$(" not in str(listed(site.namespace))


@pytest.mark.parametrize(("status", "level"), [(403, "warning"), (500, "problem")])
def test_doctor_says_when_it_cannot_see_the_hosts(doctor, plane, proxy, status, level):
    proxy.intercept = lambda call: reply(status) if "/secrets" in call.target else FORWARD
    [finding] = doctor(f"--kubeconfig={plane.kubeconfig(plane.admin_token, proxy.url)}")
    assert (finding["level"], "checked" in finding["message"]) == (level, True)


def test_whoever_may_list_secrets_may_list_hosts(enrolled, site, listed):
    rule = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}
    roles.grant(site.plane, site.home, "auditor", [rule])
    kubeconfig = site.plane.kubeconfig(site.plane.token(site.home, "auditor"))
    assert listed(enrolled.name, f"--kubeconfig={kubeconfig}").startswith("not checked")


@pytest.mark.parametrize("account", ["database", "a:b:c", "a:B"])
def test_grant_takes_only_an_account(signet, account):
    assert signet("host", "grant", account).status == 2


def test_an_issuer_that_publishes_no_bundle_has_no_hosts(enrolled, site, signet, admin):
    deploy(site, allow="database")
    assert " hosts: " not in signet("doctor", f"--namespace={site.home}", admin).out
