"""One named entry of a kubeconfig."""

import base64
from pathlib import Path

import attrs

from signet.errors import SettingError, about
from signet.kube.resources import Json
from signet.runtime import files


@attrs.frozen(repr=False)
class Entry:
    """A cluster, user or context. Its relative paths start from its own file's directory."""

    fields: Json
    directory: Path

    def text(self, key: str) -> str:
        return as_text(self.fields.get(key)).strip()

    def has(self, key: str) -> bool:
        """Whether a file is given, by its path or inline."""
        return bool(self.text(key) or self.text(f"{key}-data"))

    def content(self, key: str) -> bytes | None:
        if inline := self.text(f"{key}-data"):
            try:
                return base64.b64decode("".join(inline.split()), validate=True)
            except ValueError:
                raise SettingError(f"the kubeconfig's {key}-data is not base64; mend it") from None
        with about(f"the kubeconfig's {key}"):
            path = self.text(key)
            return files.read(self.directory / files.path_from(path)) if path else None


def as_text(value: object) -> str:
    """As in Go, a string that is null is empty."""
    return "" if value is None else str(value)


def named(listed: object, name: str, field: str) -> list[object]:
    """The `field` of each item with this name, in a list such as `users` or `extensions`."""
    return [
        item.get(field)
        for item in (listed if isinstance(listed, list) else ())
        if isinstance(item, dict) and as_text(item.get("name")) == name
    ]
