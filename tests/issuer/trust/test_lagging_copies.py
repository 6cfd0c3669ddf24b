"""Copies that cannot be written, or do not stay written, and what a rotation does about them."""

from datetime import timedelta

import pytest

from lab.fault_proxy import FORWARD, reply
from signet.issuer.trust import freshness, publisher
from signet.pki.authority import is_signed_by, short_name
from signet.policy.allowlist import Allowlist
from signet.runtime.retry import Backoff
from tests.doctor.support import says
from tests.issuer.trust.support import (
    DAY,
    KEY,
    NAME,
    allowing,
    another_namespace,
    copy_in,
    copy_writes,
    follow,
    is_signing,
    path,
    published,
    publishing,
    put,
    record,
    rotate,
    stored,
    text_of,
)
from tests.spies import one_more
from tests.support import (
    MovableClock,
    answer_to,
    leaf_in,
    merge,
    metrics_of,
    replace_ca,
    status_of,
    submit,
    until,
)
from tests.webhooks import broken_for_config_maps

pytestmark = [pytest.mark.e2e, pytest.mark.timeout(30)]
RELEASED_LABELS = ("app.kubernetes.io/managed-by", "app.kubernetes.io/instance")


def is_published(site):
    return any("published" in root for root in record(site)[1:])


@pytest.mark.parametrize("cause", ["hand-made", "immutable", "not allowed"])
@pytest.mark.parametrize("way_on", ["waived", "mended"])
async def test_a_rotation_waits_for_a_copy_that_lacks_the_root(
    site, log, stranger, doctor, journal_looks, cause, way_on
):
    clock, old, slow = MovableClock(), site.authority.root, site.namespace
    if cause == "not allowed":
        put(site, slow := another_namespace(site), text_of(old))
    elif cause == "immutable":
        put(site, slow, text_of(old), immutable=True)
    else:
        put(site, slow, text_of(old) + stranger)
    async with publishing(site, clock=clock) as issuer:
        new = rotate(site)
        await until(lambda: log.events("rotation waiting") or is_published(site))
        assert not is_published(site)
        assert slow in log.events("rotation waiting")[0]["error"]
        assert metrics_of(issuer)["signet_rotation_waiting_copies"] == 1
        clock.step(days=30)
        await one_more(journal_looks)
        assert await is_signing(site, old)

        [advice] = [line for line in doctor() if "the rotation waits" in line]
        assert advice.startswith("problem")
        if way_on == "waived":
            follow(site, advice.rpartition(" $ ")[2])
            await log.wait_for("bundle waived")
            assert metrics_of(issuer)['signet_bundle_copies{state="waived"}'] == 1
            assert says(doctor(), "ok", f"waived in {slow}")
        else:
            site.plane.admin.delete(path(slow))
        await until(lambda: is_published(site))
        clock.step(days=1, seconds=1)
        await log.wait_for("signing", 2)
        assert await is_signing(site, new)
        await until(lambda: metrics_of(issuer)["signet_bundle_copies_lagging"] == 0)


async def test_a_copy_that_falls_behind_during_the_overlap_is_waited_for_too(
    site, log, journal_looks
):
    clock, old, new = MovableClock(), site.authority.root, rotate(site)
    async with publishing(site, clock=clock) as issuer:
        await published(site, old, new)
        put(site, late := another_namespace(site), text_of(old))
        await log.wait_for("rotation waiting")
        clock.step(days=2)
        await one_more(journal_looks)
        assert await is_signing(site, old)
        merge(site.plane, path(late), {"data": {KEY: text_of(old, new)}})
        await until(lambda: not metrics_of(issuer)["signet_rotation_waiting_copies"])
        assert await is_signing(site, old)  # Kubelet has yet to deliver it.
        clock.step(minutes=3)
        await log.wait_for("signing", 2)


@pytest.mark.parametrize("state", ["no copy", "terminating"])
async def test_a_namespace_with_no_copy_or_that_is_ending_holds_nothing_up(site, state):
    other = another_namespace(site)
    if state == "terminating":
        marks = {"name": NAME, "labels": {"signet/owner": site.home}}
        put(site, other, site.bundle_file.read_text(), metadata=marks)
    with broken_for_config_maps(site.plane, other):
        if state == "terminating":
            site.plane.admin.delete(f"/api/v1/namespaces/{other}")
        async with publishing(site, **allowing(site.namespace, other)):
            await published(site, site.authority.root, rotate(site))


async def test_a_broken_webhook_neither_stalls_a_rotation_nor_fails_others(
    site, log, doctor, monkeypatch
):
    monkeypatch.setattr(publisher, "write_backoff", lambda: Backoff(cap=0.5))
    clock, broken = MovableClock(), another_namespace(site)
    replace_ca(site, timedelta(days=1))
    async with publishing(site, clock=clock, **allowing(site.namespace, broken)):
        await until(lambda: copy_in(site, broken))
        with broken_for_config_maps(site.plane, broken):
            new = rotate(site)
            await until(lambda: copy_in(site) == text_of(site.authority.root, new))
            assert await is_signing(site, site.authority.root)
            name = submit(site, expirationSeconds=DAY)
            clock.step(minutes=1)
            await until(lambda: log.events("request left pending") or log.events("failed"))
            assert status_of(site, name) == {}
            assert says(doctor(), "problem", "too soon", f"they wait for {short_name(new)}")
            await until(lambda: is_published(site))
            clock.step(minutes=2)
            assert is_signed_by(leaf_in(await answer_to(site, name)), new)
            assert "failed calling webhook" in log.events("bundle not published")[0]["error"]
        await until(lambda: copy_in(site, broken) == copy_in(site))


async def test_a_copy_that_a_quota_refuses_has_a_backoff_of_its_own(site, log, proxy):
    full, quotas = another_namespace(site), "/api/v1/namespaces/{}/resourcequotas"
    limit = {"count/configmaps": "0"}
    site.plane.create(quotas.format(full), {"metadata": {"name": "q"}, "spec": {"hard": limit}})
    merge(site.plane, f"{quotas.format(full)}/q/status", {"status": {"hard": limit, "used": limit}})
    probe = f"/api/v1/namespaces/{full}/configmaps?dryRun=All"
    await until(lambda: site.plane.admin.post(probe, json={"metadata": {"name": "a"}}).is_error)
    async with publishing(site, server=proxy.url, **allowing(site.namespace, full)):
        await until(lambda: len(copy_writes(proxy, full)) >= 3)
        for _ in range(3):  # Work in other namespaces brings no further try.
            site.plane.admin.delete(path(site.namespace))
            await until(lambda: copy_in(site))
    first, _, third = copy_writes(proxy, full)
    assert third.at - first.at > 1
    assert "exceeded quota" in log.events("bundle not published")[0]["error"]


async def test_a_rival_writer_is_reported_and_holds_a_rotation_up(site, log, proxy):
    theirs, rewrites = site.bundle_file.read_text(), 0
    async with publishing(site, server=proxy.url) as issuer:
        await published(site, site.authority.root)
        while rewrites < 30 and not log.events("bundle not published"):
            merge(site.plane, path(site.namespace), {"data": {KEY: f"# ours\n{theirs}"}})
            await until(lambda: copy_in(site) == theirs)
            rewrites += 1
        assert rewrites < 10
        assert "do not stay" in log.events("bundle not published")[0]["error"]
        assert metrics_of(issuer)["signet_bundle_copies_lagging"] == 1

        rotate(site)
        await log.wait_for("rotation waiting")
        await until(lambda: copy_in(site) == site.bundle_file.read_text())
        assert not is_published(site)
        await until(lambda: is_published(site))  # The rival has stopped.
        assert metrics_of(issuer)["signet_bundle_copies_lagging"] == 0


async def test_copies_bear_our_own_mark_and_not_the_one_that_argo_cd_prunes_by(site):
    async with publishing(site):
        await published(site, site.authority.root)
    labels = stored(site, site.namespace)["metadata"]["labels"]
    assert labels == {"app.kubernetes.io/managed-by": "signet", "signet/owner": site.home}


async def test_a_replica_that_puts_the_instance_label_back_is_no_rival(site, log, proxy):
    released = dict(zip(RELEASED_LABELS, ("signet", site.home), strict=True))

    def labels():
        return stored(site, site.namespace)["metadata"]["labels"]

    put(site, site.namespace, "altered", metadata={"name": NAME, "labels": released})
    async with publishing(site, server=proxy.url) as issuer:
        for _ in range(3):
            await until(lambda: RELEASED_LABELS[1] not in labels())
            merge(site.plane, path(site.namespace), {"metadata": {"labels": released}})
        await until(lambda: RELEASED_LABELS[1] not in labels())
        assert metrics_of(issuer)["signet_bundle_copies_lagging"] == 0
    first, *_, last = copy_writes(proxy, site.namespace)
    assert last.at - first.at > 1
    assert (copy_in(site), log.events("bundle not published")) == (site.bundle_file.read_text(), [])


async def test_a_copy_is_written_as_soon_as_an_outage_ends(site, log, proxy, monkeypatch):
    monkeypatch.setattr("signet.issuer.trust.publisher.write_backoff", lambda: Backoff(300, 300))
    proxy.intercept = lambda c: reply(503) if c.target.startswith(path(site.namespace)) else FORWARD
    async with publishing(site, server=proxy.url):
        await log.wait_for("bundle not published")
        proxy.intercept = lambda _: FORWARD
        proxy.cut()
        await published(site, site.authority.root)


async def test_a_place_that_leaves_the_allowlist_is_no_longer_reported(site, log):
    source = allowing(site.namespace, other := another_namespace(site))
    with broken_for_config_maps(site.plane, other):
        async with publishing(site, **source) as issuer:
            await log.wait_for("bundle not published")
            source["allowlist"].current.set(Allowlist.parse([f"{site.namespace}:web"]))
            assert log.events("recovered")[-1]["namespace"] == other
            await until(lambda: metrics_of(issuer)["signet_bundle_copies_lagging"] == 0)


async def test_no_copy_is_written_while_the_journal_cannot_be_read(site, log, proxy):
    async with publishing(site, server=proxy.url):
        await published(site, site.authority.root)
        proxy.intercept = lambda c: reply(500) if c.target.endswith("/signet-roots") else FORWARD
        site.plane.admin.delete(path(site.namespace))
        await log.wait_for("cannot publish")
        assert copy_in(site) is None
        proxy.intercept = lambda _: FORWARD
        await published(site, site.authority.root)


async def test_a_copy_that_is_always_refused_as_a_conflict_is_reported(
    site, log, proxy, monkeypatch
):
    monkeypatch.setattr(publisher, "ECHO_SECONDS", 0.5)
    async with publishing(site, server=proxy.url):
        await published(site, site.authority.root)
        target = path(site.namespace)
        proxy.intercept = lambda call: reply(409) if call.target.startswith(target) else FORWARD
        rotate(site)
        assert "409" in (await log.wait_for("bundle not published"))["error"]
        assert site.namespace in (await log.wait_for("rotation waiting"))["error"]


async def test_an_immutable_copy_with_the_right_roots_is_adopted(site):
    put(site, site.namespace, site.bundle_file.read_text(), immutable=True)
    async with publishing(site) as issuer:
        await until(lambda: metrics_of(issuer)['signet_bundle_copies{state="current"}'] == 2)


async def test_a_journal_that_cannot_be_read_is_not_asked_for_once_for_each_copy(
    site, log, proxy, monkeypatch
):
    monkeypatch.setattr(freshness, "Backoff", lambda _: Backoff(first=60, cap=60))
    others, reads = [another_namespace(site, n) for n in range(10)], []

    def refuse_reads(call):
        if (call.method, call.target) != ("GET", path(site.home, "signet-roots")):
            return FORWARD
        reads.append(call)
        return reply(500)

    proxy.intercept = refuse_reads
    async with publishing(site, server=proxy.url, **allowing(site.namespace, *others)):
        await log.wait_for("cannot publish")
        assert await is_signing(site, site.authority.root)
        assert len(reads) <= 2  # Once for each version of the journal.
