"""An agent with --profile service, against a real issuer."""

import pytest

from signet.errors import SignetError
from signet.pki import keys, pem
from signet.pki.profile import Profile
from tests.support import issuer_of, make_agent


async def installed(site, profile):
    await make_agent(site, profile=profile).run_once()
    return stored(site)


def stored(site):
    return pem.certificates((site.output_dir() / "tls.crt").read_bytes())[0]


async def test_it_keeps_a_credential_of_its_profile_and_replaces_one_of_the_other(site):
    async with issuer_of(site, service_profile=True, cluster_domain="corp.example"):
        for profile in (Profile.INTERLINK, Profile.SERVICE, Profile.INTERLINK):
            leaf = await installed(site, profile)
            assert keys.profile_of(leaf.public_key()) is profile
            assert await installed(site, profile) == leaf


async def test_an_issuer_without_the_flag_says_so_and_the_old_files_stay(site):
    async with issuer_of(site):
        old = await installed(site, Profile.INTERLINK)
        with pytest.raises(SignetError, match=r"\(PublicKey\): .* --service-profile"):
            await installed(site, Profile.SERVICE)
    assert stored(site) == old
