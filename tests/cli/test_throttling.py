"""An operator's command waits when the API server asks it to, as kubectl does."""

import pytest

from lab.fault_proxy import reply
from tests.support import once


@pytest.fixture
def host_list(signet, plane, proxy):
    return lambda: signet(
        "host", "list", "--kubeconfig", plane.kubeconfig(plane.admin_token, proxy.url)
    )


@pytest.mark.e2e
def test_one_429_is_waited_out(host_list, proxy):
    proxy.intercept = once(bool, lambda: reply(429, "slow down", retry_after=1))
    assert host_list().status == 0
    assert proxy.calls[1].at - proxy.calls[0].at >= 1


@pytest.mark.parametrize(("headers", "calls"), [({"retry_after": 0}, 11), ({}, 1)])
def test_it_gives_up_where_kubectl_does(host_list, proxy, headers, calls):
    proxy.intercept = lambda _: reply(503, "busy", **headers)
    assert ("busy" in host_list().err, len(proxy.calls)) == (True, calls)
