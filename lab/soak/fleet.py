"""What is under test: two issuers and the agents, each reaching the API server by a proxy."""

import json
import sys
from contextlib import ExitStack
from datetime import timedelta
from functools import partial

from lab.control_plane import ControlPlane
from lab.fault_proxy import FaultProxy
from lab.processes import Process
from lab.reload_listener import ReloadListener
from lab.site import Site, fetch
from lab.soak import rotation, stepped_clock

ACCOUNTS = tuple(f"app-{number}" for number in range(8))
# An issuer remembers a rival for ten minutes, and would take as long to mend its copy each time.
# So each fault in a namespace takes the next of these.
TENANTS = tuple(f"tenant-{number}" for number in range(32))
ISSUERS = ("issuer 1", "issuer 2")
LONE_AGENTS = 3
LIFETIME_SECONDS = 600
RENEWAL_SECONDS = 20
_AGENT_FLAGS = (
    f"--expiration-seconds={LIFETIME_SECONDS}",
    # The backdate has used up half of the lifetime already.
    f"--renew-before-seconds={LIFETIME_SECONDS // 2 - RENEWAL_SECONDS}",
    "--poll-interval-millis=1000",  # The proxies are too slow for a whole fleet's quick polls.
)


class Fleet:
    """The first issuer and the crowd are never killed, so that a leak in them has time to show."""

    def __init__(self, plane: ControlPlane, agents: int, cleanup: ExitStack) -> None:
        self.plane = plane
        self.site = site = Site(plane, "soak")
        self.reloads = cleanup.enter_context(ReloadListener())
        self.proxies = {
            name: cleanup.enter_context(FaultProxy(plane)) for name in (*ISSUERS, "the agents")
        }
        self.namespaces = (site.home, site.namespace, *TENANTS)  # Each should hold a copy.
        for namespace in self.namespaces:
            plane.namespace(namespace)
        site.grant_issuer("signet-roots", "signet-bundles")
        self.signing_root = rotation.prepare(site)
        self.clock_files = {name: site.directory / f"clock of {name}" for name in ISSUERS}
        self.issuers = {name: self._start_issuer(name) for name in ISSUERS}
        for issuer in self.issuers.values():
            issuer.wait_until(partial(self._is_ready, issuer), "the third root to be published")
        self.directories = [site.directory / f"agent-{number}" for number in range(agents)]
        commands = [
            site.agent_command(
                *_AGENT_FLAGS,
                f"--output-dir={directory}",
                f"--reload-address={self.reloads.address}",
                account=ACCOUNTS[number % len(ACCOUNTS)],
                server=self.proxies["the agents"].url,
            )
            for number, directory in enumerate(self.directories)
        ]
        self.lone_agents = {f"agent {n}": site.spawn(commands[n]) for n in range(LONE_AGENTS)}
        crowd_file = plane.write("crowd.json", json.dumps(commands[LONE_AGENTS:]).encode())
        crowd = plane.spawn("crowd", sys.executable, "-m", "lab.soak.crowd", crowd_file)
        self.agents = self.lone_agents | {"the crowd": crowd}
        self.long_lived = {"issuer 1": self.issuers["issuer 1"], "the crowd": crowd}

    @property
    def processes(self) -> dict[str, Process]:
        return self.issuers | self.agents

    def _start_issuer(self, name: str) -> Process:
        stepped_clock.step(self.clock_files[name], timedelta())
        arguments = self.site.issuer_command(
            rotation.PUBLISH,
            *(f"--allow-service-account={tenant}:web" for tenant in TENANTS),
            allow=ACCOUNTS,
            server=self.proxies[name].url,
        )
        program = (sys.executable, "-m", stepped_clock.__name__, self.clock_files[name])
        return self.plane.spawn("run", *program, *arguments)

    def _is_ready(self, issuer: Process) -> bool:
        is_published = rotation.stages(self.site) == rotation.STANDING
        return is_published and fetch(issuer, "/readyz").is_success
