"""Reads untrusted TOML, with or without a byte-order mark. The caller limits its size."""

import re
import tomllib
from typing import Any

from signet.errors import SignetError, printable

# tomllib needs time and memory quadratic in the parts of a dotted key.
_DEEP_KEY = re.compile(
    r"""(?:^|[\[{,])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){8}""",
    re.MULTILINE,
)


def load(content: bytes, advice: str, fault: type[SignetError] = SignetError) -> dict[str, Any]:
    """`advice` says what the file should look like."""
    too_deep = fault(f"it is nested too deeply; {advice}")
    try:
        if _DEEP_KEY.search(text := content.decode("utf-8-sig")):
            raise too_deep
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise fault(f"line {line} is not UTF-8; save the file as UTF-8") from None
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise fault(f"it is not TOML: {printable(str(error), 200)}; {advice}") from None
