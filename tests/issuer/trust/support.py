"""Ways to run an issuer that publishes, and to look at what it has published."""

import json
import shlex
import shutil
from datetime import timedelta

from signet.ca import rotation
from signet.ca.journal import RootJournal
from signet.issuer.runnable import AllowlistSource
from signet.pki import pem
from signet.pki.authority import is_signed_by
from signet.policy.allowlist import Allowlist
from signet.runtime import clock as wall
from tests.support import (
    answer_to,
    issuer_of,
    leaf_in,
    merge,
    submit,
    until,
)

NAME = "interlink-trust-bundle"
KEY = "ca-bundle.pem"
DAY = 86400


def publishing(site, **options):
    return issuer_of(site, publish_bundle=NAME, state_namespace=site.home, **options)


def path(namespace, name=NAME):
    return f"/api/v1/namespaces/{namespace}/configmaps/{name}"


def stored(site, namespace, name=NAME):
    return site.plane.admin.get(path(namespace, name)).json()


def copy_in(site, namespace=None):
    return stored(site, namespace or site.namespace).get("data", {}).get(KEY)


def put(site, namespace, text, name=NAME, key=KEY, **fields):
    body = {"metadata": {"name": name}, "data": {key: text}} | fields
    site.plane.create(path(namespace, "").rstrip("/"), body)


def journal(site):
    return RootJournal.from_json(stored(site, site.home, "signet-roots")["data"]["roots.json"])


def rotate(site, how=rotation.add_successor):
    return how(site.ca_dir, rotation.Successor(wall.now(), timedelta(days=365))).added


def text_of(*roots):
    return pem.of_certificates(roots).decode()


async def published(site, *roots):
    await until(lambda: copy_in(site) == copy_in(site, site.home) == text_of(*roots))
    await until(lambda: all(root.published for root in journal(site).live))


async def is_signing(site, root):
    return is_signed_by(leaf_in(await answer_to(site, submit(site))), root)


def restore(backup, site):
    shutil.copytree(backup, site.ca_dir, dirs_exist_ok=True)


def record(site):
    """The roots in the journal as it is stored; none if there is no journal."""
    text = stored(site, site.home, "signet-roots").get("data", {}).get("roots.json")
    return json.loads(text)["roots"] if text else []


def another_namespace(site, suffix="other"):
    site.plane.namespace(name := f"{site.namespace}-{suffix}")
    return name


def allowing(*namespaces):
    """Options for `publishing`."""
    source = AllowlistSource(Allowlist.parse(f"{namespace}:web" for namespace in namespaces))
    return {"allowlist": source}


def lose_the_namespace(site):
    """With no controller manager, a deleted namespace would never be emptied."""
    for name in (NAME, "signet-roots"):
        site.plane.admin.delete(path(site.home, name))


def follow(site, command):
    """Run a kubectl command as `doctor` printed it."""
    site.plane.kubectl(*shlex.split(command)[1:])


def waive(site, namespace):
    labels = {"signet/waived": "true"}
    merge(site.plane, f"/api/v1/namespaces/{namespace}", {"metadata": {"labels": labels}})


def copy_writes(proxy, namespace):
    return [c for c in proxy.calls if c.method == "PATCH" and c.target.startswith(path(namespace))]
