"""The same objects and signers files go to `git verify-commit` or `verify-tag`, and to Signet."""

import base64
import hashlib
import re

import attrs
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from lab.git_repository import AUTHOR, Key, Repository, run
from signet.errors import SignetError

BEGIN, END = "-----BEGIN SSH SIGNATURE-----\n", "-----END SSH SIGNATURE-----\n"
PGP = "-----BEGIN PGP SIGNATURE-----\n\nAAAA\n-----END PGP SIGNATURE-----\n"
OTHER_SSH = f"{BEGIN}AAAA\n{END}"


def header(name, value):
    return f"{name} " + value.removesuffix("\n").replace("\n", "\n ") + "\n"


def rewrapped(width, newline="\n"):
    def rewrap(signature):
        text = "".join(signature.splitlines()[1:-1])
        lines = [text[start : start + width] for start in range(0, len(text), width)]
        return BEGIN + newline.join(lines) + f"\n{END}"

    return rewrap


def strings(*parts):
    return b"".join(len(part).to_bytes(4) + part for part in parts)


class SecurityKey:
    """Signs as a FIDO token does, by OpenSSH's PROTOCOL.u2f."""

    TYPE = b"sk-ssh-ed25519@openssh.com"

    def __init__(self):
        self._key = ed25519.Ed25519PrivateKey.generate()
        self._blob = strings(self.TYPE, self._key.public_key().public_bytes_raw(), b"ssh:")
        self.public = f"{self.TYPE.decode()} {base64.b64encode(self._blob).decode()}"

    def sign(self, payload, namespace):
        fields = strings(namespace.encode(), b"", b"sha512")
        data = b"SSHSIG" + fields + strings(hashlib.sha512(payload.encode()).digest())
        touched = b"\1\0\0\0\7"  # The flags, and a counter.
        message = hashlib.sha256(b"ssh:").digest() + touched + hashlib.sha256(data).digest()
        signature = strings(self.TYPE, self._key.sign(message)) + touched
        blob = b"SSHSIG\0\0\0\1" + strings(self._blob) + fields + strings(signature)
        return BEGIN + base64.encodebytes(blob).decode() + END


def certified(*options):
    def make(path, ca):
        Key.generate(path)
        run("ssh-keygen", "-s", ca.path, "-I", "id", *options, f"{path}.pub")
        return Key(path.with_name(f"{path.name}-cert.pub"), "")

    return make


def of_type(generate, *arguments):
    return lambda path, ca: Key.generate(path, generate(*arguments))


RSA = of_type(rsa.generate_private_key, 65537, 2048)
DEPUTY = certified("-n", "deputy@example.com")
AUTHORITY = "*@example.com cert-authority {ca}"


@attrs.frozen
class Case:
    """One change to a well-signed object. `differs` says why Signet's verdict is not git's."""

    name: str
    git_accepts: bool = True
    differs: str = ""
    kinds: tuple[str, ...] = ("commit", "tag")
    object_format: str = "sha1"
    before: str = ""  # Headers that the signature covers, before and after it.
    after: str = ""
    other_hash: str = ""  # A signature over the object's other name, which it does not cover.
    message: str = "Release\n"
    armour: object = str  # Applied to what ssh-keygen printed.
    edit: object = str  # Applied to the finished object.
    key: object = lambda path, ca: Key.generate(path)
    signing: tuple[str, ...] = ("git",)
    signers: str = "ops@example.com {key}"
    revoked: str = ""


def commit(name, *verdict, **changes):
    return Case(name, *verdict, kinds=("commit",), **changes)


def tag(name, *verdict, **changes):
    return Case(name, *verdict, kinds=("tag",), **changes)


def signature_first(raw):
    return re.sub(r"(?s)(author .*)(gpgsig .*?END SSH SIGNATURE-----\n)", r"\2\1", raw)


MERGETAG = header("mergetag", f"object {'1' * 40}\ntype commit\ntag v1\n\ngpgsig x\n{OTHER_SSH}")
NOT_NOW = "git believes the object's own date, which the key's holder chose"
CASES = [
    Case("as git writes it"),
    Case("SHA-256", object_format="sha256"),
    commit("libgit2: a blank folded line ends the signature", armour=lambda s: s + "\n"),
    commit("libgit2: no newline ends the message", armour=lambda s: s + "\n", message="Release"),
    commit("JGit: encoding follows the signature", after="encoding ISO-8859-1\n"),
    commit("encoding, and bytes that are not UTF-8", before="encoding latin1\n", message="\udce9"),
    commit("jj: change-id, and no message", before=f"change-id {'z' * 32}\n", message=""),
    commit("a tool's own headers follow the signature", after="tool-version 2\ntool-note a\n b\n"),
    commit("a signed tag in mergetag", before=MERGETAG),
    commit("mergetag follows the signature", after=MERGETAG),
    Case("signed for both hashes, as SHA-1", other_hash=header("gpgsig-sha256", OTHER_SSH)),
    Case(
        "signed for both hashes, as SHA-256",
        object_format="sha256",
        other_hash=header("gpgsig", OTHER_SSH),
    ),
    Case("a message that quotes a signature", message=f"Revert\n\ngpgsig x\n{OTHER_SSH}{PGP}Ok\n"),
    Case("a message with CRLF, as from a web form", message="Release\r\n\r\nMore\r\n"),
    Case("base64 in lines of 64", armour=rewrapped(64)),
    Case("base64 in lines of 76", armour=rewrapped(76)),
    Case("base64 in one line", armour=rewrapped(9999)),
    Case("base64 with CRLF", armour=rewrapped(70, "\r\n")),
    tag("no newline ends the signature", armour=str.rstrip),
    tag("blank lines follow the signature", armour=lambda s: s + "\n\n"),
    tag("no message", message=""),
    Case("hashed with SHA-256", signing=("git", "-Ohashalg=sha256")),
    Case("RSA", key=RSA),
    Case("RSA, listed by its algorithm", key=RSA, signers="ops rsa-sha2-512 {base64}"),
    Case("ECDSA P-256", key=of_type(ec.generate_private_key, ec.SECP256R1())),
    Case("ECDSA P-521", key=of_type(ec.generate_private_key, ec.SECP521R1())),
    Case("a security key", key=lambda path, ca: SecurityKey()),
    Case("a certificate", key=DEPUTY, signers=AUTHORITY),
    Case("a certificate for several", key=certified("-n", "x,b@example.com"), signers=AUTHORITY),
    Case("a wildcard principal", signers="* {key}"),
    Case("several principals", signers="a@example.com,b@example.com {key} laptop"),
    Case("a quoted principal", signers='"Jo Ops" {key}'),
    Case("namespaces", signers='ops namespaces="file,g*" {key}'),
    Case("options in capitals", signers='ops NAMESPACES="git",Valid-After="20200101" {key}'),
    Case("within its dates", signers='a valid-after="202001011200",valid-before="29990101" {key}'),
    Case("an expired line, then a good one", signers='a valid-before="20100101" {key}\nb {key}'),
    Case("another key is revoked", revoked="{ca}"),
    # What neither takes.
    Case("unsigned", False, edit=lambda raw: re.sub(r"(?s)(gpgsig )?-----BEGIN.*-----\n", "", raw)),
    Case("another message", False, edit=lambda raw: raw.replace("Release", "Changed")),
    Case("a header was added", False, edit=lambda raw: raw.replace("\n\n", "\nx y\n\n", 1)),
    Case("a cut signature", False, armour=lambda s: s[:150] + f"\n{END}"),
    Case("signed for another purpose", False, signing=("file",)),
    commit("the other hash's header", False, edit=lambda r: r.replace("gpgsig", "gpgsig-sha256")),
    tag("the signature does not begin a line", False, message="Release"),
    Case("an unknown key", False, signers="ops {ca}"),
    Case("a revoked key", False, revoked="{key}"),
    Case("a key for other purposes", False, signers='ops namespaces="file" {key}'),
    Case("a key that is not yet valid", False, signers='ops valid-after="29990101" {key}'),
    Case("an authority's own key", False, signers="ops cert-authority {key}"),
    Case("a certificate of a mere signer", False, key=DEPUTY, signers="* {ca}"),
    Case("a certificate for a stranger", False, key=certified("-n", "x"), signers=AUTHORITY),
    Case("a host's certificate", False, key=certified("-hn", "a@example.com"), signers=AUTHORITY),
    Case("a revoked authority", False, key=DEPUTY, signers=AUTHORITY, revoked="{ca}"),
    # Where they differ on purpose.
    Case("a key that has expired since", True, NOT_NOW, signers='a valid-before="20240101" {key}'),
    Case(
        "a certificate that has expired since",
        True,
        NOT_NOW,
        key=certified("-n", "a@example.com", "-V", "20200101:20240101"),
        signers=AUTHORITY,
    ),
    Case("a key valid only since", False, NOT_NOW, signers='a valid-after="20240101" {key}'),
    Case("text follows the signature", True, "nobody signed it", armour=lambda s: s + "Also\n"),
    commit("two signatures", True, "git reads only the first", armour=lambda s: s + OTHER_SSH),
    commit("signature before the author", True, "it could hide parents", edit=signature_first),
    commit(
        "an unknown gpgsig header",
        True,
        "git leaves it out of what it verifies, so nobody signed it",
        other_hash="gpgsig-note x\n",
    ),
    Case(
        "a broken line among the signers",
        True,
        "git skips it, and its owner is left to wonder",
        signers="ops {key}\nJo ssh-ed25519 AAAA",
    ),
]


def store(repository, case, kind, key):
    """Put the object on main, or under release-1."""
    parent, who = repository.commit("shop:web"), f"{AUTHOR} 1700000000 +0000"
    if kind == "tag":
        head = f"object {parent}\ntype commit\ntag release-1\ntagger {who}\n"
    else:
        tree = repository.git("rev-parse", "HEAD^{tree}")
        head = f"tree {tree}\nparent {parent}\nauthor {who}\ncommitter {who}\n{case.before}"
    tail = f"{case.after}\n{case.message}"
    signature = case.armour(key.sign(head + tail, *case.signing))
    if kind == "tag":
        raw, ref = head + case.other_hash + tail + signature, "refs/tags/release-1"
    else:
        name = "gpgsig" if case.object_format == "sha1" else "gpgsig-sha256"
        raw, ref = head + header(name, signature) + case.other_hash + tail, "refs/heads/main"
    return repository.store(kind, case.edit(raw), ref)


def git_accepts(repository, kind, object_id, settings):
    files = {"allowedSignersFile": settings["signers"], "revocationFile": settings["revoked"]}
    config = [word for name in files for word in ("-c", f"gpg.ssh.{name}={files[name]}")]
    try:
        repository.git(*config, f"verify-{kind}", object_id)
    except RuntimeError:
        return False
    return True


async def signet_accepts(reader):
    try:
        return await reader.look() == ["shop:web"]
    except SignetError as error:
        if "is not a signer" not in str(error):
            raise
        return False


@pytest.mark.parametrize(
    ("case", "kind"),
    [pytest.param(case, kind, id=f"{kind}: {case.name}") for case in CASES for kind in case.kinds],
)
async def test_signet_and_git_give_the_same_verdict(reader, settings, tmp_path, case, kind):
    repository = Repository(tmp_path / "signed", case.object_format)
    key = case.key(tmp_path / "key", ca := Key.generate(tmp_path / "ca"))
    keys = {"key": key.public, "base64": key.public.partition(" ")[2], "ca": ca.public}
    settings["signers"].write_text(case.signers.format(**keys) + "\n")
    settings["revoked"].write_text(case.revoked.format(**keys) + "\n")
    object_id = store(repository, case, kind, key)

    of_git = git_accepts(repository, kind, object_id, settings)
    of_signet = await signet_accepts(reader(url=repository.url, require=f"signed-{kind}"))

    assert of_git == case.git_accepts
    assert of_signet == (not of_git if case.differs else of_git)
