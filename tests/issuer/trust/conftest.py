from datetime import timedelta

import pytest

from signet.ca.directory import bootstrap
from signet.runtime import clock as wall


@pytest.fixture
def site(site):
    site.grant_issuer("signet-roots", "signet-bundles")
    return site


@pytest.fixture
def stranger(tmp_path):
    """Someone else's root, as PEM text."""
    bootstrap(tmp_path / "other", "Other", timedelta(days=30), wall.now())
    return (tmp_path / "other/bundle.pem").read_text()
