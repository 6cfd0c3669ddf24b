"""One consistent listing, in pages."""

import re
from collections.abc import Callable

import trio

from signet.kube.client import NO_ANSWER, Api
from signet.kube.resources import Json, Resource
from signet.kube.streams import ListItems

PAGE_SIZE = 500
PAGE_SECONDS = 65  # The API server gives up after 60.
MAX_TOKEN_LENGTH = 4096
_ALL = 0


async def list_each(
    api: Api, resource: Resource, take: Callable[[Json], None], **query: str
) -> str:
    """Call `take` with each object, maybe twice. Returns the version from which to watch."""
    limit, token = PAGE_SIZE, ""
    while True:
        metadata = await _page(api, resource, take, {**query, "limit": limit, "continue": token})
        with api.reading():
            version, following = str(metadata["resourceVersion"]), str(metadata.get("continue", ""))
        if not following:
            return version
        if len(following) > MAX_TOKEN_LENGTH:
            # The token holds the last object's name, and a CSR's can be too long for any URL.
            limit = _ALL
        else:
            token = following


async def list_all(api: Api, resource: Resource, **query: str) -> list[Json]:
    found: dict[str, Json] = {}

    def take(item: Json) -> None:
        with api.reading():
            found[item["metadata"]["uid"]] = item

    await list_each(api, resource, take, **query)
    return list(found.values())


async def find_by_listing(api: Api, resource: Resource, name: str) -> Json | None:
    """One object, for a role that has `list` and not `get`."""
    escaped = re.sub(r"([\\,=])", r"\\\1", name)
    found = await list_all(api, resource, fieldSelector=f"metadata.name={escaped}")
    return found[0] if found else None


async def _page(
    api: Api, resource: Resource, take: Callable[[Json], None], query: dict[str, str | int]
) -> Json:
    items = ListItems()
    with trio.move_on_after(PAGE_SECONDS):
        async with api.stream(resource.path(), **query) as chunks:
            while True:
                chunk = await anext(chunks, b"")
                with api.reading():
                    parsed = items.feed(chunk)
                    metadata = None if chunk else items.metadata()
                while parsed:  # Outside the guard: an error in `take` is our bug.
                    take(parsed.pop(0))
                if metadata is not None:
                    return metadata
    raise api.failure(NO_ANSWER, f"a page of {resource.plural} took over {PAGE_SECONDS} s")
