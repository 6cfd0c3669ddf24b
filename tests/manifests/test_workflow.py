"""The workflow is well-formed, tries the lowest versions, and publishes only what passed."""

import re
import subprocess
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version

from lab import CHECKOUT, binaries

pytestmark = pytest.mark.e2e

WORKFLOWS = CHECKOUT / ".github/workflows"


@pytest.fixture(scope="module")
def linters():
    return binaries.install("actionlint", ["actionlint", "shellcheck"])


def test_actionlint_finds_nothing(linters):
    command = [linters / "actionlint", f"-shellcheck={linters}/shellcheck", *WORKFLOWS.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_only_the_last_job_of_a_push_can_write():
    workflow = yaml.safe_load((WORKFLOWS / "ci.yaml").read_text())
    checks = workflow["jobs"]
    publish = checks.pop("publish")

    assert workflow["permissions"] == {"contents": "read"}
    assert [name for name, job in checks.items() if "permissions" in job] == []
    assert publish["permissions"] == {"contents": "read", "packages": "write"}
    assert publish["if"] == "github.event_name == 'push'"
    assert set(publish["needs"]) == set(checks)


def admitted():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    return {r.name: r.specifier for group in groups for r in map(Requirement, group)}


def test_ci_tries_the_floor_of_every_dependency():
    lock = (CHECKOUT / "requirements/lowest.txt").read_text()
    pinned = dict(re.findall(r"(?m)^(\S+)==(\S+)", lock))
    for name, versions in admitted().items():
        [floor] = [bound.version for bound in versions if bound.operator == ">="]
        assert (name, Version(pinned[name])) == (name, Version(floor))
    assert "scripts/test --lowest --no-skips" in (CHECKOUT / ".ci/run").read_text().splitlines()


@pytest.mark.parametrize(("name", "version"), [("click", "8.3.3"), ("httpx", "1.0.dev6")])
def test_a_version_on_which_signet_does_not_start_is_not_admitted(name, version):
    assert not admitted()[name].contains(version, prereleases=True)
