"""The issuer's namespace is lost, and comes back from a backup that may be old."""

import shutil
from datetime import timedelta

import pytest

from signet.ca import rotation
from signet.ca.directory import bootstrap
from signet.pki.authority import fingerprint, is_signed_by, short_name
from signet.runtime import clock as wall
from tests.doctor.support import says
from tests.issuer.trust.support import (
    NAME,
    allowing,
    another_namespace,
    copy_in,
    follow,
    is_signing,
    lose_the_namespace,
    path,
    published,
    publishing,
    put,
    record,
    restore,
    text_of,
    waive,
)
from tests.support import (
    MovableClock,
    answer_to,
    leaf_in,
    merge,
    metrics_of,
    status_of,
    submit,
    until,
)

pytestmark = [pytest.mark.e2e, pytest.mark.timeout(30)]


def later(site, how, seconds=2):
    """A root's dates are in whole seconds, and real rotations are further apart than that."""
    successor = rotation.Successor(wall.now() + timedelta(seconds=seconds), timedelta(days=365))
    return how(site.ca_dir, successor).added


async def compromised_and_replaced(site, tmp_path, has_key=True, **options):
    """Returns the backups from before and after, and the new root."""
    before = shutil.copytree(site.ca_dir, tmp_path / "before")
    async with publishing(site, **options):
        await published(site, site.authority.root)
    if not has_key:
        (site.ca_dir / "ca.key").unlink()
    new = later(site, rotation.replace_all)
    async with publishing(site, **options):
        await published(site, new)
    lose_the_namespace(site)
    return before, shutil.copytree(site.ca_dir, tmp_path / "after"), new


async def test_a_stolen_root_neither_returns_nor_signs(site, log, tmp_path, doctor):
    before, after, new = await compromised_and_replaced(site, tmp_path)
    restore(before, site)
    fresh = another_namespace(site)
    async with publishing(site, ready=False, **allowing(site.namespace, fresh)) as issuer:
        name = submit(site)
        await until(
            lambda: record(site) and (log.events("CA update refused") or copy_in(site, fresh))
        )
        assert (copy_in(site), copy_in(site, fresh)) == (text_of(new), None)
        assert "was compromised" in log.events("CA update refused")[0]["error"]
        assert metrics_of(issuer)["signet_ca_update_refused"] == 1
        assert says(doctor(), "problem", "compromised", "newest backup")
        assert status_of(site, name) == {}

        restore(after, site)
        assert is_signed_by(leaf_in(await answer_to(site, name)), new)
        await until(lambda: copy_in(site, fresh) == text_of(new))


@pytest.mark.parametrize("marks", ["no proof", "dates alone"])
async def test_without_proof_each_copy_still_keeps_its_root(site, log, tmp_path, doctor, marks):
    before, after, new = await compromised_and_replaced(site, tmp_path, has_key=False)
    if marks == "dates alone":
        merge(site.plane, path(site.namespace), {"metadata": {"annotations": None}})
    restore(before, site)
    async with publishing(site) as issuer:
        name = submit(site)
        await until(lambda: log.events("request left pending") or status_of(site, name))
        assert (copy_in(site), status_of(site, name)) == (text_of(new), {})
        await log.wait_for("bundle not published", 2)
        reported = {entry["namespace"] for entry in log.events("bundle not published")}
        assert reported == {site.namespace, site.home}
        assert copy_in(site, site.home) is None  # Hosts would follow it back to the old root.
        assert metrics_of(issuer)["signet_bundle_copies_ahead"] == 1
        assert says(doctor(), "problem", f"left as it is in {site.namespace}", "newest backup")

        restore(after, site)
        assert is_signed_by(leaf_in(await answer_to(site, name)), new)
        await published(site, new)


async def test_a_cluster_trust_bundle_needs_no_proof(site, log, tmp_path):
    site.grant_issuer("signet-pod-certificates")
    before, _, _ = await compromised_and_replaced(site, tmp_path, False, pod_certificates=True)
    restore(before, site)
    async with publishing(site, ready=False, pod_certificates=True) as issuer:
        await until(lambda: says(issuer.problems(), "was compromised"))


@pytest.mark.parametrize("word", ["a new CA", "rotate --compromised", "deleting the copy"])
async def test_the_operators_word_goes_through(site, log, tmp_path, word):
    before, _, _ = await compromised_and_replaced(site, tmp_path, word != "deleting the copy")
    restore(before, site)
    if word == "a new CA":
        shutil.rmtree(site.ca_dir)
        bootstrap(site.ca_dir, "New", timedelta(days=9), wall.now() + timedelta(seconds=4))
    elif word == "rotate --compromised":
        later(site, rotation.replace_all, seconds=4)
    else:
        site.plane.admin.delete(path(site.namespace))
    async with publishing(site):
        await until(lambda: copy_in(site) == site.bundle_file.read_text())
        assert "certificate" in await answer_to(site, submit(site))


async def test_a_forged_copy_stops_nothing_elsewhere(site, log, tmp_path):
    forger, root = another_namespace(site), site.authority.root
    newer = bootstrap(tmp_path / "x", "X", timedelta(days=9), wall.now() + timedelta(seconds=9))
    marks = {
        "name": NAME,
        "labels": {"signet/owner": site.home},
        "annotations": {"signet/revoked-roots": f"{fingerprint(root)} {'ab' * 64}"},
    }
    put(site, forger, text_of(newer.root), metadata=marks)
    async with publishing(site, **allowing(site.namespace, forger)):
        await until(lambda: copy_in(site) == copy_in(site, site.home) == text_of(root))
        assert await is_signing(site, root)
        await until(lambda: forger in [e["namespace"] for e in log.events("bundle not published")])


async def rotated(site, log, clock, *, retired):
    new = later(site, rotation.add_successor)
    async with publishing(site, clock=clock):
        await published(site, site.authority.root, new)
        clock.step(days=1, seconds=1)
        await log.wait_for("signing", 2)
        if retired:
            clock.step(days=1, minutes=6)
            await published(site, new)
    lose_the_namespace(site)
    return new


async def test_a_retired_root_that_is_still_in_the_files_stays_retired(site, log):
    new = await rotated(site, log, clock := MovableClock(), retired=True)
    async with publishing(site, clock=clock):
        assert await is_signing(site, new)
        await published(site, new)


async def test_a_root_that_left_the_files_stays_while_its_leaves_are_valid(site, log):
    old, new = site.authority.root, await rotated(site, log, clock := MovableClock(), retired=False)
    rotation.drop(site.ca_dir, [short_name(old)], wall.now())
    async with publishing(site, clock=clock):
        assert await until(lambda: copy_in(site, site.home)) == text_of(old, new)
        assert await is_signing(site, new)
        clock.step(days=1, minutes=6)
        await published(site, new)


@pytest.mark.parametrize("newer_backup", ["has dropped the old root", "still holds it"])
async def test_the_newer_backup_mends_a_restore_from_before_a_rotation(
    site, log, tmp_path, newer_backup
):
    old, before = site.authority.root, shutil.copytree(site.ca_dir, tmp_path / "before")
    new = await rotated(site, log, clock := MovableClock(), retired=True)
    if newer_backup == "has dropped the old root":
        rotation.drop(site.ca_dir, [short_name(old)], wall.now())
    after = shutil.copytree(site.ca_dir, tmp_path / "after")
    restore(before, site)
    async with publishing(site, clock=clock):
        await until(lambda: log.events("bundle not published") or copy_in(site) != text_of(new))
        assert copy_in(site) == text_of(new)
        restore(after, site)
        await published(site, new)
        assert await is_signing(site, new)


async def test_one_tenants_copy_does_not_choose_the_signer_of_a_new_journal(site):
    old, new, other = (
        site.authority.root,
        later(site, rotation.add_successor),
        another_namespace(site),
    )
    marks = {"name": NAME, "labels": {"signet/owner": site.home}}
    put(site, site.namespace, text_of(old, new), metadata=marks)
    put(site, other, text_of(new), metadata=marks)
    async with publishing(site, **allowing(site.namespace, other)):
        assert await is_signing(site, old)


@pytest.mark.parametrize("copy", ["hand-made", "waived"])
async def test_doctor_names_a_copy_that_still_trusts_a_compromised_root(site, doctor, copy):
    stolen, other = site.authority.root, another_namespace(site)
    put(site, other, text_of(stolen))
    if copy == "waived":
        waive(site, other)
    new = later(site, rotation.replace_all)
    async with publishing(site):
        await until(lambda: copy_in(site) == text_of(new))
    [line] = [line for line in doctor() if f"trusts a compromised root in {other}" in line]
    assert line.startswith("problem")
    follow(site, line.rpartition(" $ ")[2])
    assert copy_in(site, other) is None
