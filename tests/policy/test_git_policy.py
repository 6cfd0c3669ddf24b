"""Whole issuers that follow a repository, with the shipped role, on a real API server."""

from datetime import timedelta

import pytest
import trio

from lab import roles
from lab.fault_proxy import FORWARD, reply
from lab.pod_requests import pod_request, pod_requests_path
from signet.kube.resources import CONFIG_MAPS
from signet.pki.names import Account
from signet.policy.state import record_in
from signet.policy_sync import store
from signet.policy_sync.service import account_of
from signet.runtime import clock
from tests.policy.support import DENIED, NEVER, in_force, metric, problem, record_path, recorded
from tests.support import MovableClock, admin_api, answer_to, status_of, submit, until, verdicts


async def test_requests_wait_for_the_first_policy(site, issuer, repository, release, log):
    repository.git("tag", "release-0", repository.commit())
    name = submit(site)
    async with issuer(ready=False) as running:
        await problem(running, "no policy: no trusted key has signed a tag")
        assert status_of(site, name) == {}
        assert metric(running, "signet_policy_refused").value == 1

        commit = release(1, "web")

        assert (await log.wait_for("issued"))["revision"] == commit
        await until(lambda: metric(running, "signet_policy_refused").value == 0)
    assert [line["revision"] for line in log.events("policy baseline taken on trust")] == [commit]
    assert [line["tag"] for line in log.events("policy tag ignored")] == ["release-0"]


async def test_an_ignored_release_raises_the_alert(issuer, repository, release):
    release(1, "web")
    async with issuer() as running:
        repository.git("tag", "release-2", repository.commit())
        await until(lambda: metric(running, "signet_policy_refused").value == 1)
        release(3)
        await until(lambda: metric(running, "signet_policy_refused").value == 0)


async def test_a_role_that_lacks_the_record_is_named(site, issuer):
    site.issuer_token = roles.token_with(
        site.plane, site.home, "new", "signet", signer=site.signer_name
    )
    async with issuer(ready=False) as running:
        await problem(running, "lacks get on configmaps named signet-policy-state")


async def test_a_release_applies_without_a_restart(site, issuer, release, log):
    async with issuer(baseline=release(1, "*")) as running:
        assert "certificate" in await answer_to(site, submit(site))
        await in_force(running, release(2))
        assert verdicts(await answer_to(site, submit(site))) == DENIED
    assert log.events("policy baseline taken on trust") == []


@pytest.mark.e2e
async def test_a_release_reaches_pod_certificates_and_bundle_publishing(site, issuer, release, log):
    site.grant_issuer("signet-bundles", "signet-roots")
    site.grant_issuer("signet-pod-certificates", "signet-pod-certificates-roots")
    release(1)
    bundle = CONFIG_MAPS.within(site.namespace).path("interlink-trust-bundle")
    runnables = {"pod_certificates": True, "publish_bundle": "interlink-trust-bundle"}
    async with issuer(runnables=runnables):
        site.plane.create(pod_requests_path(site), pod_request(site, "web"))
        await log.wait_for("waiting for the allowlist")
        assert site.plane.admin.get(bundle).status_code == 404

        commit = release(2, "*")

        assert (await log.wait_for("issued"))["revision"] == commit
        await until(lambda: site.plane.admin.get(bundle).is_success)


async def test_a_restart_is_no_chance_to_roll_back(site, issuer, repository, release, log):
    old, new = release(1, "web"), release(2)
    async with issuer():
        pass
    repository.rewind(old)
    async with issuer():
        assert f"does not descend from {new}" in (await log.wait_for("policy refused"))["error"]
        assert verdicts(await answer_to(site, submit(site))) == DENIED
    assert recorded(site).floor == new


async def test_a_second_replica_is_no_chance_to_roll_back(
    site, issuer, repository, release, log, tmp_path
):
    release(1, "web")
    repository.git("clone", "--quiet", "--mirror", ".", tmp_path / "stale")
    async with issuer(url=f"file://{tmp_path}/stale") as shown_the_past:
        new = release(2)
        async with issuer(interval=NEVER):
            await in_force(shown_the_past, new)
        assert "does not descend" in (await log.wait_for("policy refused"))["error"]
        assert verdicts(await answer_to(site, submit(site))) == DENIED
    assert recorded(site).floor == new


async def test_an_issuer_that_restarts_while_git_is_down_signs(site, issuer, release, log):
    release(1, "web")
    async with issuer():
        pass
    started = trio.current_time()
    async with issuer(url="file:///nowhere") as running:
        await log.wait_for("policy check failed")
        assert "certificate" in await answer_to(site, submit(site))
        age = metric(running, "signet_policy_fetch_age_seconds").value
        assert 0 < age <= trio.current_time() - started


async def test_a_deleted_record_is_written_again_at_once(site, issuer, release, log):
    release(1, "web")
    async with issuer(interval=NEVER):
        before = recorded(site)
        site.plane.admin.delete(record_path(site)).raise_for_status()
        await log.wait_for("policy record restored")
    assert recorded(site) == before


async def test_a_running_issuer_heeds_a_reset_at_once(site, issuer, repository, release):
    old, _ = release(1, "web"), release(2)
    async with issuer(interval=NEVER) as running, admin_api(site.plane) as api:
        repository.rewind(old)
        await store.reset(record_in(api, site.home), old)
        await in_force(running, old)
        assert "certificate" in await answer_to(site, submit(site))


async def test_revoking_its_signer_takes_a_policy_out_of_force_while_git_is_down(
    site, issuer, repository, release, settings, ops
):
    release(1, "web")
    async with issuer() as running:
        repository.path.rename(repository.path.with_name("away"))
        settings["revoked"].write_text(ops.public)
        await problem(running, "is revoked")
    async with issuer(ready=False) as restarted:
        await problem(restarted, "is revoked")
        await until(lambda: not recorded(site).is_in_force)
        settings["revoked"].write_text("")
        await until(lambda: recorded(site).is_in_force and not restarted.problems())


async def test_a_revocation_does_not_wait_for_the_record(
    issuer, release, settings, ops, proxy, log
):
    release(1, "web")
    async with issuer(server=proxy.url) as running:
        proxy.intercept = lambda call: reply(503) if "policy-state" in call.target else FORWARD
        await log.wait_for("policy record failed")
        settings["revoked"].write_text(ops.public)
        await problem(running, "is revoked")


async def test_no_policy_covers_the_account_that_the_issuer_runs_as(site, issuer, repository, ops):
    shipped = ("signet", "signet-policy")
    site.issuer_token = roles.token_with(
        site.plane, site.home, "pki", *shipped, signer=site.signer_name
    )
    repository.release("release-1", ops, f"{site.home}:pki")
    async with issuer(ready=False) as running:
        await problem(running, "is the issuer's own service account")


async def test_none_shows_everywhere_and_its_policy_does_not_outlast_it(
    site, issuer, repository, log
):
    repository.commit(f"{site.namespace}:web")
    async with issuer(require="none") as running:
        submit(site)
        await log.wait_for("issued")
        assert metric(running, "signet_policy_info").labels["mode"] == "none"
    about_policy = [line for line in log.entries if line["event"].startswith(("policy", "issued"))]
    assert [line["mode"] for line in about_policy] == ["none"] * 3

    async with issuer(ready=False) as strict:
        await problem(strict, "accepted without a signature")


async def test_a_broken_signers_file_stops_releases_but_not_issuance(
    site, issuer, release, settings, log
):
    first = release(1, "web")
    async with issuer():
        settings["signers"].write_text("oops")
        await until(lambda: "line 1" in str(log.events("policy check failed")))
        release(2)
        assert "certificate" in await answer_to(site, submit(site))
    assert recorded(site).floor == first


async def test_nothing_is_in_force_before_it_is_recorded(issuer, release, proxy, log):
    release(1, "web")
    proxy.intercept = lambda call: reply(503) if "signet-policy-state" in call.target else FORWARD
    async with issuer(server=proxy.url, ready=False) as running:
        await log.wait_for("policy record failed")
        proxy.intercept = lambda call: reply(500) if call.method == "PATCH" else FORWARD
        await problem(running, "no policy: the API server answered 500")
        assert log.events("policy in force") == []
        proxy.intercept = lambda _: FORWARD
        await log.wait_for("policy in force")


async def test_a_pass_that_a_peer_overtakes_starts_again(site, issuer, release, monkeypatch, log):
    """The reset lands while the first pass, which knows no floor, is about to write."""
    release(1, "web")
    advance = store.PolicyStore.advance

    async def after_a_reset(self, before, after):
        monkeypatch.setattr(store.PolicyStore, "advance", advance)
        await store.reset(self.record, "a" * 40)
        return await advance(self, before, after)

    monkeypatch.setattr(store.PolicyStore, "advance", after_a_reset)
    async with issuer(ready=False) as running:
        await problem(running, f"does not descend from {'a' * 40}")
    assert recorded(site).accepted is None


def test_the_issuer_knows_its_account_from_its_token(site):
    assert account_of(site.token("web"), "home") == Account(site.namespace, "web")
    for other in (None, "opaque", "a.b.c", "a.W10.c", "a.eyJzdWIiOjF9.c"):
        assert account_of(other, "home") == Account("home", "signet")


@pytest.mark.parametrize(("option", "days"), [("valid-after", -2), ("valid-before", 2)])
async def test_a_keys_dates_are_judged_by_the_time_that_is_given(
    issuer, release, settings, ops, option, days
):
    """By this machine's clock the key is valid."""
    limit = clock.now() + timedelta(days=days / 2)
    settings["signers"].write_text(ops.signer_line(f'{option}="{limit:%Y%m%d%H%M}"'))
    release(1, "web")
    async with issuer(ready=False, now=MovableClock(days=days)) as running:
        await problem(running, "which is not a trusted key")
