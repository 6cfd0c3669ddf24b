"""Real Git repositories and SSH keys, made as a policy's authors would make them."""

import os
import subprocess
from pathlib import Path
from typing import Self

import attrs
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

AUTHOR = "Author <author@example.com>"
# Nothing of the developer's own configuration or agent takes part.
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "Author",
    "GIT_AUTHOR_EMAIL": "author@example.com",
    "GIT_COMMITTER_NAME": "Author",
    "GIT_COMMITTER_EMAIL": "author@example.com",
}


def run(*command: object, stdin: str = "", cwd: Path | None = None, **env: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        input=stdin,
        cwd=cwd,
        env=ENVIRONMENT | env,
        capture_output=True,
        errors="surrogateescape",  # A commit need not be UTF-8.
    )
    if done.returncode:
        raise RuntimeError(f"{words}: {done.stderr}")
    return done.stdout


def policy_text(*entries: str) -> str:
    """A policy file, from entries of the form `<namespace>:<name>`."""
    table = '[[allow]]\nnamespace = "{}"\nservice_account = "{}"\n'
    return "\n".join(table.format(*entry.split(":")) for entry in entries) or "allow = []\n"


@attrs.frozen
class Key:
    path: Path
    public: str

    @classmethod
    def generate(cls, path: Path, key: serialization.SSHPrivateKeyTypes | None = None) -> Self:
        key, openssh = key or Ed25519PrivateKey.generate(), serialization.PrivateFormat.OpenSSH
        path.touch(0o600)
        path.write_bytes(
            key.private_bytes(serialization.Encoding.PEM, openssh, serialization.NoEncryption())
        )
        public = key.public_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
        path.with_suffix(".pub").write_bytes(public + b"\n")
        return cls(path, public.decode())

    @property
    def principal(self) -> str:
        return f"{self.path.name}@example.com"

    def signer_line(self, options: str = "") -> str:
        return " ".join(filter(None, (self.principal, options, self.public))) + "\n"

    def sign(self, payload: str, namespace: str = "git", *options: str) -> str:
        command = ("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", self.path, *options)
        return run(*command, stdin=payload)


class Repository:
    """What the server holds. Whoever has this object can do all that a stolen account could."""

    def __init__(self, path: Path, object_format: str = "sha1") -> None:
        self.path = path
        self.url = f"file://{path}"
        options = ("--template=", "--initial-branch=main", f"--object-format={object_format}")
        run("git", "init", "--quiet", *options, path)

    def git(self, *arguments: object, stdin: str = "", key: Key | None = None, **env: str) -> str:
        signing = ("-c", "gpg.format=ssh", "-c", f"user.signingKey={key.path}") if key else ()
        command = ("git", "-c", "maintenance.auto=false", *signing, *arguments)
        return run(*command, stdin=stdin, cwd=self.path, **env).strip()

    def commit(self, *entries: str, text: str | None = None, key: Key | None = None) -> str:
        (self.path / "signet.toml").write_text(policy_text(*entries) if text is None else text)
        self.git("add", "--all")
        return self.commit_index(key)

    def commit_index(self, key: Key | None = None) -> str:
        signing = "--gpg-sign" if key else "--no-gpg-sign"
        self.git("commit", "--quiet", "--allow-empty", "--message=Change", signing, key=key)
        return self.git("rev-parse", "HEAD")

    def tag(self, name: str, key: Key | None, commit: str = "HEAD", **env: str) -> None:
        """Annotated, and signed if there is a key."""
        kind = "--sign" if key else "--annotate"
        self.git("tag", "--force", kind, "--message=Release", name, commit, key=key, **env)

    def release(self, name: str, key: Key, *entries: str, text: str | None = None) -> str:
        commit = self.commit(*entries, text=text)
        self.tag(name, key)
        return commit

    def rewind(self, commit: str) -> None:
        self.git("reset", "--quiet", "--hard", commit)

    def store(self, kind: str, raw: str, ref: str) -> str:
        """Put an object that git's own commands would not make under a ref."""
        object_id = self.git("hash-object", "--literally", "-w", "-t", kind, "--stdin", stdin=raw)
        self.git("update-ref", ref, object_id)
        return object_id
