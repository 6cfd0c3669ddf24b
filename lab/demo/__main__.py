"""The story that the demo tells. Every value that it prints was read from what is running."""

import shlex
import signal
import ssl
import time
from datetime import datetime

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from lab.control_plane import ControlPlane
from lab.demo.workload import Workload
from lab.interruption import clean_exit
from lab.processes import Process
from lab.site import CSRS, Site
from signet.pki.authority import short_name
from signet.pki.leaf import request_for

CLIENT, SERVER = "web", "payments"
SERVICE = "db"
# Ten minutes, less five of backdate, less this lead: due five seconds after it is signed.
HURRIED = ("--expiration-seconds=600", "--renew-before-seconds=295")


@click.command()
@click.option("--keep", is_flag=True, help="Leave it running until Ctrl-C, and print a kubeconfig.")
def main(keep: bool) -> None:
    """Give workloads their identities on a real API server, and watch them use them."""
    started = time.monotonic()
    with clean_exit():
        plane = ControlPlane()  # The first run installs etcd and Kubernetes here.
        heading("A real Kubernetes API server, on loopback, with RBAC on")
        with plane:
            version = plane.admin.get("/version").json()["gitVersion"]
            line("cluster", f"kube-apiserver {version} and etcd, at {plane.url}")
            site = Site(plane, "shop")
            issuer = start_issuer(site)
            with Workload(site, CLIENT) as client, Workload(site, SERVER, *HURRIED) as server:
                show_identities(client, server)
                show_renewal(client, server, show_mutual_tls(client, server))
                show_stock_client(site, client)
                show_forgery(site, issuer)
                if keep:
                    stay(site, issuer)
    click.echo(f"\nDone in {time.monotonic() - started:.0f} s, and cleaned up.", nl=False)
    click.echo(" To look around: scripts/demo --keep")


def start_issuer(site: Site) -> Process:
    heading("A new CA, and the issuer")
    line("root", f"{short_name(site.authority.root)}, Ed25519")
    issuer = site.start_issuer("--service-profile", allow=(CLIENT, SERVER, SERVICE))
    line(
        "issuer", f"signs as {site.signer_name}, for the accounts {CLIENT}, {SERVER} and {SERVICE}"
    )
    return issuer


def show_identities(*workloads: Workload) -> None:
    heading("Two agents, each with only its service-account token, ask who they are")
    for workload in workloads:
        workload.wait_for_reload(1)
        installed = workload.agent.wait_for("installed")
        expires = datetime.fromisoformat(installed["expires"])
        line(workload.account, f"{good(installed['identity'])}, until {expires:%b %d %H:%M} UTC")


def show_mutual_tls(client: Workload, server: Workload) -> int:
    """Returns the serial number that the server presented."""
    heading(f"{client.account} calls {server.account} over mutual TLS")
    peers = client.call(server)
    for workload, peer in zip((client, server), peers, strict=True):
        line(workload.account, f'verified {good(peer.identity)}, and read "{peer.said}"')
    line("protocol", f"{peers[0].protocol}")
    return peers[0].certificate.serial_number


def show_renewal(client: Workload, server: Workload, old_serial: int) -> None:
    heading(f"{server.account} renews with no restart (here in seconds; by default, in 12 hours)")
    server.wait_for_reload(len(server.reloads.arrivals) + 1)
    line("agent", "made a new key, had it certified, and sent POST /reload")
    new_serial = client.call(server)[0].certificate.serial_number
    if new_serial == old_serial:
        raise click.ClickException(f"{server.account} still presents its old certificate")
    was, now = (f"{serial:x}"[:12] for serial in (old_serial, new_serial))
    line(client.account, f"called again, and met serial {good(now)} in place of {was}")


def show_stock_client(site: Site, client: Workload) -> None:
    heading(
        f"{SERVICE} takes the service profile, and Python's ssl, on its defaults, checks its name"
    )
    name, other = (f"{account}.{site.namespace}.svc" for account in (SERVICE, SERVER))
    with Workload(site, SERVICE, "--profile=service") as server:
        server.wait_for_reload(1)
        said = client.call_by_name(server, name).said
        line(client.account, f'verified {good(name)}, and read "{said}"')
        try:
            client.call_by_name(server, other)
        except ssl.SSLCertVerificationError as error:
            line(client.account, f"refused it as {other}: {error.verify_message.partition(',')[0]}")
        else:
            raise click.ClickException(f"{SERVICE} was taken for {other}")
        server.agent.stop()  # Its reload listener is about to close.


def show_forgery(site: Site, issuer: Process) -> None:
    heading(f"{CLIENT} asks for the identity of {SERVER}")
    forged = request_for(site.identity(SERVER), Ed25519PrivateKey.generate())
    with site.plane.client(site.token(CLIENT)) as api:
        api.post(CSRS, json=site.csr(name="forged", request=forged)).raise_for_status()
        issuer.wait_for("denied")
        [verdict] = api.get(f"{CSRS}/forged").json()["status"]["conditions"]
    click.echo(
        click.wrap_text(
            verdict["message"],
            width=88,
            initial_indent=f"  {click.style(verdict['type'].ljust(10), fg='red', bold=True)}",
            subsequent_indent=" " * 12,
        )
    )


def stay(site: Site, issuer: Process) -> None:
    plane = site.plane
    kubectl = shlex.quote(str(plane.programs / "kubectl"))
    heading("It is all still running. Explore from another terminal; Ctrl-C here cleans up")
    click.echo(f"  export KUBECONFIG={shlex.quote(str(plane.admin_kubeconfig))}")
    click.echo(f"  {kubectl} get csr --watch")
    click.echo(f"  ls -l {shlex.quote(str(site.output_dir(SERVER)))}")
    click.echo(f"  tail -f {shlex.quote(str(issuer.log))}")
    while True:
        signal.pause()


def heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def line(who: str, text: str) -> None:
    click.echo(f"  {click.style(who.ljust(10), fg='cyan')}{text}")


def good(text: str) -> str:
    return click.style(text, fg="green")


main(prog_name="scripts/demo")
