"""TLS contexts, from PEM held in memory."""

import re
import ssl
import tempfile
from contextlib import suppress

from signet.errors import SignetError


def client_context(authorities: bytes | None, key_and_chain: bytes | None = None) -> ssl.SSLContext:
    """Checks chain, dates and host name: against `authorities`, or else the system's CAs."""
    # Unlike create_default_context, this leaves VERIFY_X509_STRICT off: older clusters'
    # certificates have no key identifiers.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # As in Go, any CA may be the anchor.
    if authorities is None:
        context.load_default_certs()
    else:
        _trust(context, authorities)
    if key_and_chain:
        present(context, key_and_chain)
    return context


def _trust(context: ssl.SSLContext, authorities: bytes) -> None:
    """Load each block by itself, so that an unreadable one is skipped, as in Go."""
    text = authorities.decode("ascii", "ignore")
    for block in re.findall(f"(?m)^{ssl.PEM_HEADER}[^-]*{ssl.PEM_FOOTER}", text):
        with suppress(ssl.SSLError, ValueError):
            context.load_verify_locations(cadata=block)
    if not context.cert_store_stats()["x509"]:
        raise SignetError("the server's CA is not a PEM certificate; check it")


def present(context: ssl.SSLContext, key_and_chain: bytes) -> None:
    """Give a context its own certificate. `ssl` takes one only from a file."""
    try:
        with tempfile.NamedTemporaryFile(buffering=0) as private_file:
            private_file.write(key_and_chain)
            context.load_cert_chain(private_file.name, password="")
    except OSError as error:
        raise SignetError(
            f"cannot use the TLS certificate and key ({error.strerror}); they must be"
            " unencrypted PEM and belong together, and TMPDIR must be writable"
        ) from error
