"""A kubeconfig user's `as` fields, as the headers that ask the API server to impersonate."""

from urllib.parse import quote

from signet.errors import SettingError
from signet.kube.auth.entry import Entry
from signet.kube.endpoint import Headers


def headers_for(user: Entry) -> Headers:
    try:
        values = {
            "User": [user.text("as")],
            "Uid": [user.text("as-uid")],
            "Group": user.fields.get("as-groups"),
        }
        for key, listed in (user.fields.get("as-user-extra") or {}).items():
            values[f"Extra-{quote(key, safe='')}"] = listed
        headers = tuple(
            (f"Impersonate-{name}", value)
            for name, listed in values.items()
            for value in _strings(listed)
            if value
        )
    except (AttributeError, TypeError):
        raise SettingError("as-groups and as-user-extra must hold lists of text; mend it") from None
    if headers and not user.text("as"):
        raise SettingError("as-uid, as-groups and as-user-extra need a user; set 'as' too")
    if not all(value.isprintable() for _, value in headers):
        raise SettingError("a name to impersonate holds a control character; mend it")
    return headers


def _strings(listed: object) -> list[str]:
    if not isinstance(listed, list | None):
        raise TypeError
    return [value.strip() for value in listed or ()]
