"""A token that has left the cluster stays revoked, whatever is restored."""

import json
import re
import shlex

import pytest

from lab.fault_proxy import FORWARD, reply
from lab.processes import wait_until
from tests.host.support import restore
from tests.support import once


def through(proxy, plane):
    return f"--kubeconfig={plane.kubeconfig(plane.admin_token, proxy.url)}"


def creates_secret(call):
    return call.method == "POST" and "/secrets" in call.target


def assert_stays_revoked(plane, secret):
    for with_data in (False, True):
        assert restore(plane, secret, with_data=with_data).status_code == 409
    path = "/api/v1/namespaces/{namespace}/secrets/{name}".format_map(secret["metadata"])
    backup = {"metadata": {"name": secret["metadata"]["name"]}}
    backup["metadata"]["annotations"] = secret["metadata"]["annotations"]
    assert plane.admin.put(path, json=backup | {"type": secret["type"]}).status_code == 422
    assert "data" not in plane.admin.get(path).json()


def test_a_revoked_host_is_not_listed_and_its_name_can_be_enrolled_again(
    enrolled, signet, plane, admin
):
    [secret] = enrolled.secrets()
    assert signet("host", "revoke", enrolled.name, "--yes", admin).status == 0
    assert_stays_revoked(plane, secret)
    assert "has no such token" in signet("host", "revoke", enrolled.name, "--yes", admin).err
    signet("host", "reset", "--yes", *enrolled.where)
    wait_until(enrolled.state.pairing, "a new code")
    assert json.loads(signet(*enrolled.enroll_command("--json")).out)["replaced"] == []
    assert_stays_revoked(plane, secret)


def test_a_token_that_a_new_enrolment_replaced_stays_revoked(enrolled, signet, plane):
    [secret] = enrolled.secrets()
    signet("host", "reset", "--yes", *enrolled.where)
    wait_until(enrolled.state.pairing, "a new code")
    assert signet(*enrolled.enroll_command()).status == 0
    assert_stays_revoked(plane, secret)


@pytest.mark.parametrize(
    ("changes", "tombstones"), [({"server": "127.0.0.1:{}"}, 1), ({"trust_domain": "a.b"}, 0)]
)
def test_a_failed_enrolment_leaves_a_tombstone_only_if_the_host_saw_the_token(
    host, signet, plane, proxy, changes, tombstones
):
    proxy.intercept = lambda _: reply(503)
    port = proxy.url.rpartition(":")[2]
    assert signet(*host.enroll_command(**{k: v.format(port) for k, v in changes.items()})).status
    selector = {"labelSelector": f"signet/revoked-host={host.name}"}
    assert len(plane.admin.get("/api/v1/secrets", params=selector).json()["items"]) == tombstones


def test_a_restore_in_the_middle_of_a_revocation_does_not_undo_it(enrolled, signet, plane, proxy):
    [secret] = enrolled.secrets()

    def restore_first():
        restore(plane, secret, with_data=True).raise_for_status()
        return FORWARD

    proxy.intercept = once(creates_secret, restore_first)
    assert signet("host", "revoke", enrolled.name, "--yes", through(proxy, plane)).status == 0
    assert_stays_revoked(plane, secret)


@pytest.mark.e2e  # For kubectl.
def test_without_a_tombstone_the_token_goes_and_the_remedy_works(enrolled, signet, plane, proxy):
    [secret] = enrolled.secrets()
    proxy.intercept = lambda call: reply(403, "quota") if creates_secret(call) else FORWARD
    done = signet("host", "revoke", enrolled.name, "--yes", through(proxy, plane))
    assert (done.status, enrolled.secrets()) == (1, [])
    plane.kubectl(*shlex.split(re.search("`kubectl (.*)`", done.err)[1]))
    assert_stays_revoked(plane, secret)
