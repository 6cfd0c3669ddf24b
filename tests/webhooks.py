"""Admission webhooks that are down, on the real API server."""

import secrets
import socket
from contextlib import contextmanager

from lab.processes import wait_until

WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


@contextmanager
def broken_webhook(plane, rule, is_in_force, **selectors):
    """It calls a loopback port that we hold and never listen on."""
    name = f"broken-{secrets.token_hex(4)}"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        webhook = {
            "name": f"{name}.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": f"https://127.0.0.1:{closed.getsockname()[1]}/"},
            "rules": [{"apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"]} | rule],
        }
        plane.create(WEBHOOKS, {"metadata": {"name": name}, "webhooks": [webhook | selectors]})
        try:
            wait_until(is_in_force, "the webhook to be called")
            yield
        finally:
            plane.admin.delete(f"{WEBHOOKS}/{name}")


def broken_for_config_maps(plane, namespace):
    def is_in_force():
        path = f"/api/v1/namespaces/{namespace}/configmaps?dryRun=All"
        return plane.admin.post(path, json={"metadata": {"name": "probe"}}).status_code == 500

    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    rule = {"apiGroups": [""], "resources": ["configmaps"]}
    return broken_webhook(plane, rule, is_in_force, namespaceSelector=selector)
