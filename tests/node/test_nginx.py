"""The nginx example, as real pods."""

import socket
import ssl

import pytest

from lab.node import images, stand_in
from lab.node.pods import Pods, statuses

pytestmark = [pytest.mark.node, pytest.mark.timeout(300)]

GREETING = "hello, CN=client.signet-example.svc"
# Less the five-minute backdate, these leave five seconds between renewals.
HURRY = ("SIGNET_AGENT_EXPIRATION_SECONDS=600", "SIGNET_AGENT_RENEW_BEFORE_SECONDS=295")


def test_curl_calls_nginx_by_name_through_a_renewal_by_signal(cluster, manifests):
    images.build_nginx(cluster.sandbox, stand_in.nginx_file_system())
    name, tag = images.NGINX.split(":")
    manifests.append("examples/nginx", "images", {"name": "nginx", "newName": name, "newTag": tag})
    manifests.enable("service-profile")
    settings = {"name": "signet-settings", "behavior": "merge", "literals": [*HURRY]}
    manifests.append("settings", "configMapGenerator", settings)
    manifests.install()
    manifests.apply("examples/nginx")
    pods = Pods(cluster.plane, "signet-example")
    (server,), (client,) = pods.rolled_out("server"), pods.rolled_out("client")
    context = ssl.create_default_context(cafile=manifests.root / "ca/bundle.pem")

    def served_serial():
        connection = socket.create_connection((server["status"]["podIP"], 8443))
        with context.wrap_socket(connection, server_hostname="server.signet-example.svc") as tls:
            return tls.getpeercert()["serialNumber"]

    def greetings():
        return pods.log(client, "app").count(GREETING)

    pods.wait_until(greetings, "a first call")
    first = served_serial()
    pods.wait_until(lambda: served_serial() != first, "nginx to serve a renewal")
    before = greetings()
    pods.wait_until(lambda: greetings() > before + 1, "a call that began after it")

    assert pods.events(server, "signet-agent", "reloaded")[0]["signal"] == "SIGHUP"
    assert '"warning"' not in pods.log(server, "signet-agent")
    assert {status["restartCount"] for status in statuses(pods.current(server)).values()} == {0}
