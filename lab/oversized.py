"""Objects about as large as the API server admits, which any tenant can create."""

import functools
import secrets
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from lab.site import CSRS, Site
from signet.ca.directory import bootstrap
from signet.kube.resources import Json
from signet.pki.bundle import BUNDLE_KEY, BUNDLE_NAME
from signet.runtime import clock

ACCOUNT = "unlisted"  # It may ask, but is on no allowlist.
PREFIX = "oversized-"
LONG_NAME_LABEL = "lab/long-name"  # No URL can hold such a name, so these are selected by label.
_WRITERS = 4


def annotated() -> Json:
    return {"annotations": {"padding": "a" * 250_000}}


def long_named() -> Json:
    name = _new_name().ljust(400_000, "n")
    return annotated() | {"name": name, "labels": {LONG_NAME_LABEL: "true"}}


def worst_shapes(api_version: str = "certificates.k8s.io/v1") -> list[Json]:
    """Metadata that takes far more memory to parse than etcd takes to store it."""
    # The API server spells each "<" in six bytes, and one emoji makes Python take four for each
    # character. The garbage collector leaves an object alone if it does not know the owner's kind.
    escapes = "<" * 1_250_000 + "\N{GRINNING FACE}"
    owner = {"apiVersion": "lab.example.com/v1", "kind": "Owner", "uid": "1", "name": escapes}
    manager = {
        "manager": "lab",
        "operation": "Update",
        "apiVersion": api_version,  # The object's own, or the API server drops the entry.
        "fieldsType": "FieldsV1",
        "fieldsV1": {f"f:{number:05x}": {} for number in range(90_000)},
    }
    return [
        {"ownerReferences": [owner]},
        {"labels": {f"{number:04x}": "" for number in range(50_000)}},
        {"managedFields": [manager]},
    ]


def create_requests(site: Site, shapes: Iterable[Json]) -> None:
    """A CSR from `ACCOUNT` for each piece of metadata."""

    def create(metadata: Json) -> None:
        _post(api, CSRS, site.csr(ACCOUNT) | {"metadata": {"name": _new_name()} | metadata})

    with site.plane.client(site.token(ACCOUNT)) as api, ThreadPoolExecutor(_WRITERS) as threads:
        list(threads.map(create, shapes))


def create_foreign_copies(site: Site, shapes: dict[str, Json]) -> None:
    """Each of these namespaces, with a 220 kB trust bundle of its own that has this metadata."""

    def create(namespace: str) -> None:
        site.plane.namespace(namespace)
        # No two are equal, so that no verdict on one serves for another.
        data = {BUNDLE_KEY: f"Roots of {namespace}\n{bundle}"}
        body = {"metadata": {"name": BUNDLE_NAME} | shapes[namespace], "data": data}
        _post(site.plane.admin, f"/api/v1/namespaces/{namespace}/configmaps", body)

    bundle = _foreign_bundle()
    with ThreadPoolExecutor(_WRITERS) as threads:
        list(threads.map(create, shapes))


@functools.cache
def _foreign_bundle() -> str:
    text = ""
    while len(text) < 220_000:
        with TemporaryDirectory() as directory:
            bootstrap(Path(directory, "ca"), "Another Root", timedelta(days=1), clock.now())
            text += Path(directory, "ca/bundle.pem").read_text()
    return text


def _new_name() -> str:
    return f"{PREFIX}{secrets.token_hex(8)}"


def _post(api: httpx.Client, path: str, body: Json) -> None:
    response = api.post(path, json=body)
    if not response.is_success:
        raise RuntimeError(f"POST {path}: {response.text[:500]}")
    if len(response.content) < len(response.request.content):
        raise RuntimeError(f"POST {path}: the API server stored only a part of the object")
