import json

import pytest


@pytest.fixture
def doctor(signet, site, proxy):
    def examine(subject):
        """One subject's findings, each as a line."""
        kubeconfig = site.plane.kubeconfig(site.plane.admin_token, proxy.url)
        done = signet("doctor", "--json", "--namespace", site.home, "--kubeconfig", kubeconfig)
        findings = json.loads(done.out)["findings"]
        assert done.status == any(finding["level"] == "problem" for finding in findings)
        assert all(finding["remedy"] or finding["level"] == "ok" for finding in findings)
        assert all(call.method == "GET" or "accessreviews" in call.target for call in proxy.calls)
        for call in proxy.calls:
            assert "secrets" not in call.target or "ObjectMetadataList" in call.headers["accept"]
        return [
            f"{finding['level']}: {finding['message']} $ {finding['remedy']}"
            for finding in findings
            if finding["subject"] == subject
        ]

    return examine
