"""The service profile, from the flags of real processes to the files that a program reads."""

import pytest

from signet.pki import leaf, pem

pytestmark = pytest.mark.e2e


def test_an_agent_keeps_a_credential_of_its_profile_and_replaces_one_of_the_other(site):
    site.start_issuer("--service-profile", "--cluster-domain=corp.example")

    def installed(profile):
        agent = site.start_agent("--once", f"--profile={profile}")
        assert agent.popen.wait(30) == 0
        return pem.certificates((site.output_dir() / "tls.crt").read_bytes())[0]

    assert leaf.dns_names_in(installed("interlink")) == []
    service = installed("service")
    assert leaf.dns_names_in(service)[2] == f"web.{site.namespace}.svc.corp.example"
    assert installed("service") == service
    assert leaf.dns_names_in(installed("interlink")) == []
