"""One replica's clock is wrong, or the root is about to end."""

from datetime import timedelta

import pytest

from lab.fault_proxy import FORWARD
from signet.ca import rotation
from signet.pki.authority import short_name
from signet.runtime import clock as wall
from tests.issuer.trust.support import (
    DAY,
    copy_in,
    is_signing,
    published,
    publishing,
    put,
    record,
    rotate,
    text_of,
)
from tests.support import (
    MovableClock,
    answer_to,
    issuer_of,
    leaf_in,
    once,
    replace_ca,
    status_of,
    submit,
    until,
)

pytestmark = [pytest.mark.e2e, pytest.mark.timeout(30)]


@pytest.mark.parametrize("hours", [25, -25])
async def test_a_wrong_clock_neither_drops_a_root_nor_signs(site, log, hours):
    wrong, old, new = MovableClock(), site.authority.root, rotate(site)
    options = {"rotation_overlap_seconds": 1}
    async with publishing(site, own_clock=wrong, **options) as issuer:
        await log.wait_for("signing", 2)
        wrong.step(hours=hours)
        name = submit(site)
        await until(lambda: log.events("clocks disagree") or log.events("root dropped"))
        assert (copy_in(site), status_of(site, name)) == (text_of(old, new), {})
        assert "set the wrong clock right" in issuer.problems()[0]
        async with publishing(site, **options):
            leaf = leaf_in(await answer_to(site, name))
        assert leaf.not_valid_before_utc < wall.now() < leaf.not_valid_after_utc

        name = submit(site)
        wrong.step(hours=-hours)
        assert "certificate" in await answer_to(site, name)
    assert not any("dropped" in root for root in record(site))


async def test_a_clock_that_is_stepped_between_approval_and_signing_dates_nothing(site, log, proxy):
    wrong = MovableClock()
    is_approval = lambda call: call.target.endswith("/approval")  # noqa: E731
    proxy.intercept = once(is_approval, lambda: wrong.step(hours=25) or FORWARD)
    async with issuer_of(site, own_clock=wrong, server=proxy.url):
        name = submit(site)
        await until(lambda: log.events("request left pending") or log.events("issued"))
        assert "certificate" not in status_of(site, name)
        wrong.step(hours=-25)
        assert leaf_in(await answer_to(site, name)).not_valid_before_utc < wall.now()


async def test_a_clock_that_is_a_little_fast_brings_no_step_forward(site, log):
    fast, old, new = MovableClock(), site.authority.root, rotate(site)
    async with publishing(site, own_clock=fast, rotation_overlap_seconds=600):
        await published(site, old, new)
        fast.step(minutes=20)
        await published(site, old, new, rotate(site))
        assert await is_signing(site, old)


@pytest.mark.parametrize("has_successor", [False, True])
async def test_a_root_that_ends_too_soon_comes_with_the_true_remedy(site, log, has_successor):
    old = replace_ca(site, timedelta(hours=20)).root
    new = has_successor and rotate(site)
    put(site, site.home, site.bundle_file.read_text())
    async with issuer_of(site):
        status = await answer_to(site, submit(site, expirationSeconds=DAY))
        remedy = f"rotate --drop {short_name(old)}`" if new else "run `signet rotate`"
        assert status["conditions"][-1]["message"].endswith(remedy)
        if new:
            rotation.drop(site.ca_dir, [short_name(old)], wall.now())
            await log.wait_for("signing", 2)
            assert "certificate" in await answer_to(site, submit(site, expirationSeconds=DAY))


async def test_the_warning_of_expiry_knows_of_a_successor(site, log):
    replace_ca(site, timedelta(days=9))
    rotate(site)
    async with publishing(site):
        assert "successor take over" in (await log.wait_for("CA expires soon"))["remedy"]
