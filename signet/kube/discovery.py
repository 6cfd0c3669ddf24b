"""Which version of a resource the cluster serves."""

from collections.abc import Iterable

from signet.kube.client import Api
from signet.kube.resources import Resource


async def first_served(api: Api, versions: Iterable[Resource]) -> Resource | None:
    for resource in versions:
        listing = await api.find(f"/apis/{resource.api_version}") or {}
        with api.reading():
            if any(served["name"] == resource.plural for served in listing.get("resources", ())):
                return resource
    return None
