"""`signet enroll` by an operator whose kubeconfig leads through a gateway."""

import pytest

from lab.fault_proxy import FORWARD, FaultProxy, reply
from signet.host.operator import preflight
from tests.support import csrs_of


def refusing(answer):
    def gateway(plane, call):
        return FORWARD if plane.admin_token in call.headers["authorization"] else answer

    return gateway


def as_the_operator(plane, call):
    headers = {"Content-Type": call.headers.get("content-type", "application/json")}
    answer = plane.admin.request(call.method, call.target, content=call.body, headers=headers)
    return reply(answer.status_code, answer.text)


GATEWAYS = {
    "401": refusing(reply(401, "who?")),
    "403": refusing(reply(403, "people only")),
    "login page": refusing(reply(200, "<html>")),
    "operator's identity": as_the_operator,
}
each_gateway = pytest.mark.parametrize("kind", GATEWAYS)


@pytest.fixture
def enroll(host, signet, proxy, plane, monkeypatch):
    monkeypatch.setattr(preflight, "SETTLE_SECONDS", 0.1)

    def run(kind, **changes):
        proxy.intercept = lambda call: GATEWAYS[kind](plane, call)
        kubeconfig = plane.kubeconfig(plane.admin_token, proxy.url)
        return signet(*host.enroll_command(f"--kubeconfig={kubeconfig}", **changes))

    return run


@each_gateway
def test_with_server_set_the_host_is_enrolled(enroll, host, site, kind):
    done = enroll(kind, server=site.plane.url)
    assert (done.status, done.err) == (0, "")
    assert host.state.claimed().claim.assignment.server == site.plane.url
    assert "admin" not in [csr["spec"]["username"] for csr in csrs_of(site)]


@each_gateway
def test_a_denial_still_comes_before_the_claim(enroll, host, plane, kind):
    done = enroll(kind, server=plane.url, service_account="stranger")
    assert "Denied (ServiceAccount)" in done.err
    assert (host.state.is_claimed(), host.secrets()) == (False, [])


@each_gateway
def test_without_server_the_advice_is_to_set_it(enroll, host, kind):
    done = enroll(kind)
    assert (done.status, "host.toml" in done.err, "grant" in done.err) == (1, True, False)
    assert (host.state.is_claimed(), host.secrets()) == (False, [])


def test_the_server_may_be_out_of_the_operators_reach(enroll, host, plane, monkeypatch):
    check_route = preflight._check_route

    with FaultProxy(plane) as server:

        async def from_outside(*arguments):
            server.intercept = lambda _: b"no route\r\n\r\n"
            try:
                await check_route(*arguments)
            finally:
                server.intercept = lambda _: FORWARD

        monkeypatch.setattr(preflight, "_check_route", from_outside)
        assert enroll("403", server=server.url).status == 0
