"""What every real client is put through: a renewal, a change of root, and a killed agent."""

from datetime import timedelta

import trio

from signet.agent import rotator, service
from signet.agent.directory import IdentityDirectory
from signet.ca import rotation
from signet.issuer.trust import ca_loader
from signet.pki import pem
from signet.pki.authority import is_signed_by
from signet.runtime import clock as wall
from tests.support import MovableClock, agent_of, issuer_of, until


async def follow_the_agent(site, path, log, monkeypatch, watching):
    """`watching(path)` is an async context manager that starts a client.

    It gives a function that returns the client's leaf, public key and set of roots, if it has any.
    """
    monkeypatch.setattr(ca_loader, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(service, "LOOK_SECONDS", 0.02)
    monkeypatch.setattr(service, "LINGER_SECONDS", 0.02)
    monkeypatch.setattr(service, "NEW_REQUEST_SECONDS", 0.05)
    monkeypatch.setattr(rotator, "UNTRUSTED_SPREAD", timedelta(0))
    clock = MovableClock()

    async def catches_up():
        svid = IdentityDirectory(site.output_dir()).load()
        roots = set(pem.certificates(site.bundle_file.read_bytes()))
        with trio.fail_after(30):
            await until(lambda: held() == (svid.leaf, svid.key.public_key(), roots))
        return svid.leaf

    def successor():
        return rotation.Successor(wall.now(), timedelta(days=9))

    async def start_process():
        # It asks for another lifetime each time, so it cannot keep the stored certificate.
        lifetime = f"--expiration-seconds={7200 + len(site.processes)}"
        agent = site.start_agent(f"--workload-api-socket={path}", lifetime)
        await trio.to_thread.run_sync(agent.wait_for, "installed")
        return agent

    async with issuer_of(site, clock=clock), trio.open_nursery() as nursery:
        stop = trio.Event()

        async def run_agent():
            async with agent_of(site, workload_api_socket=path, clock=clock):
                await stop.wait()

        nursery.start_soon(run_agent)
        await log.wait_for("installed")
        async with watching(path) as held:
            leaves = [await catches_up()]

            clock.step(minutes=26)
            await log.wait_for("installed", 2)
            leaves.append(await catches_up())

            rotation.add_successor(site.ca_dir, successor())
            await catches_up()
            assert len(held()[2]) == 2
            root = rotation.replace_all(site.ca_dir, successor()).added
            await log.wait_for("installed", 3)
            leaves.append(await catches_up())
            assert is_signed_by(leaves[-1], root)

            stop.set()
            await until(lambda: not path.exists())
            clock.step(minutes=-26)
            agent = await start_process()
            leaves.append(await catches_up())

            agent.kill()
            assert path.is_socket()
            agent = await start_process()
            leaves.append(await catches_up())
    assert len(set(leaves)) == 5
    assert (agent.stop(), path.exists()) == (0, False)
