"""Each recipe of docs/programs.md, on the real program, with a real issuer and agent."""

import itertools
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from lab.site import Site
from tests.programs.recipes import Recipe, Workload

pytestmark = pytest.mark.e2e

IN_CI = ("nginx", "HAProxy", "PostgreSQL", "gRPC", "Go", "Java", "Python")
RECIPES = [
    *(pytest.param(heading, marks=pytest.mark.programs) for heading in IN_CI),
    pytest.param("Envoy", marks=pytest.mark.envoy),
]
# Less the five-minute backdate, these leave two seconds between renewals.
HURRY = ("--expiration-seconds=600", "--renew-before-seconds=298")


class App(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")


@pytest.fixture(scope="module")
def app_port():
    with ThreadingHTTPServer(("127.0.0.1", 0), App) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture(scope="module")
def shop(plane):
    site = Site(plane, "shop")
    site.start_issuer("--service-profile", allow=("api", "db", "web", "other"))
    yield site
    site.close()


@pytest.fixture(params=RECIPES)
def recipe(request):
    return Recipe.under(request.param)


@pytest.fixture
def workload(recipe, shop, app_port, tmp_path):
    numbers = itertools.count()

    def make(account, *, calling=None, is_forged=False):
        directory = tmp_path / f"{account}-{next(numbers)}"
        made = Workload(recipe, shop, directory, app_port, account, calling)
        made.get_credential()
        if is_forged:
            made.forge_credential()
        return made

    return make


def test_the_server_admits_only_its_client_and_follows_a_renewal(recipe, workload, shop):
    server = workload(recipe.server_account)
    client = workload("web", calling=server)
    with server.serving():
        assert "hello" not in workload("other", calling=server).call()
        assert "hello" not in workload("web", calling=server, is_forged=True).call()
        assert "hello" in client.call()

        with shop.spawn(server.agent_command(*HURRY)) as agent:

            def serves_a_renewal():  # The first that this agent installs is a replacement.
                renewals = [int(event["serial"], 16) for event in agent.events("installed")[1:]]
                return renewals and client.serial_of_server() in renewals

            agent.wait_until(serves_a_renewal, "a renewal to be served")
            assert agent.stop() == 0
            assert agent.events("reload failed") == []
        assert "hello" in client.call()


def test_the_client_refuses_another_account_and_another_ca(recipe, workload):
    for impostor in (workload("other"), workload(recipe.server_account, is_forged=True)):
        with impostor.serving():
            assert "hello" not in workload("web", calling=impostor).call()
