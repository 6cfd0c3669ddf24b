"""A passwd entry for a user ID that has none, as when a platform assigns IDs at random.

ssh and ssh-keygen exit at once without one, and a pod cannot write to /etc/passwd. nss_wrapper
answers their lookups from files of our own.
"""

import os
import pwd

ENVIRONMENT = {
    "LD_PRELOAD": "libnss_wrapper.so",
    "NSS_WRAPPER_PASSWD": "passwd",
    "NSS_WRAPPER_GROUP": "group",
}
OPENSSH_ERROR = "No user exists for uid"
REMEDY = "install nss_wrapper (Debian's libnss-wrapper), or add this user ID to /etc/passwd"


def missing_files() -> dict[str, bytes]:
    """The files that `ENVIRONMENT` names, or none if the system knows this user."""
    uid, gid = os.getuid(), os.getgid()
    try:
        pwd.getpwuid(uid)
    except KeyError:
        return {
            "passwd": f"signet:x:{uid}:{gid}::/nonexistent:/bin/sh\n".encode(),
            "group": f"signet:x:{gid}:\n".encode(),
        }
    return {}
