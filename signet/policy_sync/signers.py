"""Whose signatures count: the allowed-signers file, less the revoked keys. ssh-keygen judges."""

import re
from pathlib import Path

from signet.errors import SignetError, about, printable
from signet.policy.revision import AllowedSigner, fingerprint, unbase64
from signet.policy_sync.command_runner import CommandResult, CommandRunner, tidy
from signet.policy_sync.signed import NotGenuineError, Signed, first_string
from signet.runtime import clock, files

_KRL_MAGIC = b"SSHKRL\n\0"
_PRINCIPALS = rb'(?:[^\s"]|"[^"]*")++'
_OPTIONS = rb'(?i:,?cert-authority|,?(?:namespaces|valid-after|valid-before)="[^"]*")++'
# ssh-keygen(1), ALLOWED SIGNERS: principals, perhaps options, the key's type, the key.
_SIGNER_LINE = re.compile(rb"%s\s+(?:%s\s+)?(\S+)\s+(AAAA\S+)" % (_PRINCIPALS, _OPTIONS))
# ssh-keygen exits with 255 both when it refuses a signature and when it fails, and some failures
# end with the words of a refusal.
_REFUSED = 255
_OWN_FAILURE = re.compile(r"^(Couldn't read|Unable to open)|: memory allocation failed")


class Signers:
    """Verifies signatures against the last good content of the signers and revoked files."""

    def __init__(
        self,
        runner: CommandRunner,
        allowed: Path | None,
        revoked: Path | None,
        now: clock.Clock = clock.now,
    ) -> None:
        self._runner = runner
        self._now = now
        self._allowed = allowed
        self._revoked = revoked
        self._allowed_file = _polled(allowed)
        self._revoked_file = _polled(revoked)
        self._signers = self._krl = b""  # The two files, as ssh-keygen is given them.
        self._revocations: dict[str, bool] = {}
        self.generation = 0  # Goes up whenever either file changes.

    async def refresh(self) -> None:
        """Follow both files. One that is unusable raises, and its last good content stays."""
        with self._revoked_file.changed() as content, about(self._revoked):
            if content is not None:
                self._krl, self._revocations = await self._as_revocation_list(content), {}
                self.generation += 1
        with self._allowed_file.changed() as content, about(self._allowed):
            if content is not None:
                self._signers = checked_signers(content)
                self.generation += 1

    async def verify(self, signed: Signed) -> AllowedSigner:
        """A key's validity is judged as of now, not as of a date that its holder wrote."""
        done = found = await self._check(signed, "No principal matched.", "find-principals")
        if found.status:
            detail = found.stderr.removesuffix("No principal matched.").strip()
            raise NotGenuineError(
                f"is signed by {fingerprint(signed.key)}, which is not a trusted key"
                + (f" [{printable(detail, 200)}]" if detail else "")
            )
        for principal in found.output.decode(errors="replace").splitlines():
            claim = ("-n", "git", "-I", principal)
            done = await self._check(signed, "Could not verify signature.", "verify", *claim)
            if done.status == 0:
                signer = AllowedSigner(principal, signed.key)
                if await self.is_revoked(signer):
                    raise NotGenuineError(f"is signed by {signer}, whose key is revoked")
                return signer
        if "not permitted for use in signature namespace" in done.stderr:
            raise NotGenuineError(
                f"is signed by {fingerprint(signed.key)}, whose namespaces option leaves out git"
            )
        raise NotGenuineError("has a signature that does not verify")

    async def is_revoked(self, signer: AllowedSigner) -> bool:
        if not self._revoked:
            return False
        revocations = self._revocations  # A refresh may replace them while we ask.
        if signer.key not in revocations:
            query = ("ssh-keygen", "-Q", "-f", "revoked", "/dev/stdin")
            self._runner.put("revoked", self._krl)
            done = await self._runner.run(*query, stdin=f"{signer.key}\n".encode())
            answer = (done.status, done.output.rpartition(b" ")[2])
            if answer not in ((0, b"ok\n"), (1, b"REVOKED\n")):
                with about(f"cannot tell whether {signer} is revoked"):
                    raise done.failure("ssh-keygen")
            revocations[signer.key] = done.status == 1
        return revocations[signer.key]

    async def _check(self, signed: Signed, refusal: str, *operation: str) -> CommandResult:
        """A success or a refusal. If ssh-keygen itself fails, this raises."""
        self._runner.put("signers", self._signers)
        self._runner.put("signature", signed.signature)
        given = ("-f", "signers", "-s", "signature", f"-Overify-time={self._now():%Y%m%d%H%M%S}")
        done = await self._runner.run("ssh-keygen", "-Y", *operation, *given, stdin=signed.payload)
        said = f"{done.stderr} {done.output.decode(errors='replace')}".strip()
        is_refusal = done.status == _REFUSED and said.endswith(refusal)
        if done.status and (not is_refusal or _OWN_FAILURE.search(done.stderr)):
            raise done.failure("ssh-keygen")
        return done

    async def _as_revocation_list(self, content: bytes) -> bytes:
        """Given plain keys, ssh-keygen would skip a line that it cannot read. As a KRL, none."""
        if content.startswith(_KRL_MAGIC):
            done = await self._runner.run("ssh-keygen", "-Q", "-f", "/dev/stdin", stdin=content)
        else:
            done = await self._runner.run(
                "ssh-keygen", "-q", "-k", "-f", "/dev/stdout", "-", stdin=tidy(content)
            )
            content = done.output
        if done.status:
            # Was it the file? A working ssh-keygen makes an empty list.
            await self._runner.output("ssh-keygen", "-q", "-k", "-f", "/dev/stdout", "-")
            cause = printable(done.stderr.replace("(standard input):", "line "), 200)
            raise SignetError(f"{cause}; give a KRL, or public keys as in .pub files, one a line")
        return content


def _polled(path: Path | None) -> files.ChangeDetector[bytes | None]:
    return files.ChangeDetector(lambda: files.read(path) if path else None)


def checked_signers(content: bytes) -> bytes:
    """ssh-keygen would only skip a broken line, and leave its owner to wonder."""
    tidied = tidy(content)
    numbered = enumerate(tidied.split(b"\n"), 1)
    lines = {number: line for number, line in numbered if line and not line.startswith(b"#")}
    for number, line in lines.items():
        found = _SIGNER_LINE.match(line)
        key_type = found and re.sub(rb"^rsa-sha2-(256|512)", b"ssh-rsa", found[1])
        if not found or first_string(unbase64(found[2])) != key_type:
            raise SignetError(
                f"line {number} is not a signer; write a name and then a public key,"
                " as in `ops@example.com ssh-ed25519 AAAA...`"
            )
    if not lines:
        raise SignetError("it names no signer; add a line with a name and then a public key")
    return tidied
