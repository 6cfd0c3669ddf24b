"""Builds images inside the sandbox, and hands them to its containerd."""

import json
from pathlib import Path

from lab import CHECKOUT
from lab.node.sandbox import Sandbox
from lab.node.stand_in import WHEELS_MOUNT

PAUSE = "localhost/pause:local"
BASE = "localhost/base:local"
SIGNET = "localhost/signet:local"
NGINX = "localhost/nginx:local"
_NO_LOCK_IN_ETC = "--cni-config-dir=/run/cni"


def build_pause(sandbox: Sandbox) -> None:
    """The image that holds a pod's namespaces open. catatonit is static, and can do just that."""
    _from_scratch(sandbox, PAUSE, "/usr/bin/catatonit", "/pause", '--entrypoint=["/pause", "-P"]')
    _load(sandbox, PAUSE)


def build_signet(sandbox: Sandbox, base_file_system: Path, wheels: Path) -> None:
    """The project's Dockerfile, as it stands, on the stand-in base."""
    _from_scratch(sandbox, BASE, base_file_system, "/", "--env=PATH=/usr/sbin:/usr/bin")
    build_checkout(sandbox, CHECKOUT, SIGNET, wheels)


def build_nginx(sandbox: Sandbox, file_system: Path) -> None:
    _from_scratch(sandbox, NGINX, file_system, "/", "--env=PATH=/usr/sbin:/usr/bin")
    _load(sandbox, NGINX)


def build_checkout(sandbox: Sandbox, checkout: Path, tag: str, wheels: Path) -> None:
    mount = f"--volume={wheels}:{WHEELS_MOUNT}:ro"
    build(sandbox, checkout, f"--tag={tag}", f"--build-arg=BASE={BASE}", mount)
    _load(sandbox, tag)


def build(sandbox: Sandbox, context: Path, *flags: str) -> str:
    offline = (_NO_LOCK_IN_ETC, "--isolation=chroot", "--pull-never")
    return sandbox.run("buildah", "build", *offline, *flags, context)


def container(sandbox: Sandbox, image: str) -> str:
    """The name of a new working container of buildah's."""
    return sandbox.run("buildah", "from", _NO_LOCK_IN_ETC, "--pull-never", image)


def size(sandbox: Sandbox, tag: str) -> int:
    """The bytes in an image's layers, uncompressed."""
    manifest = sandbox.run("buildah", "inspect", "--type=image", "--format={{.Manifest}}", tag)
    return sum(layer["size"] for layer in json.loads(manifest)["layers"])


def _from_scratch(sandbox: Sandbox, tag: str, source: object, target: str, setting: str) -> None:
    empty = container(sandbox, "scratch")
    sandbox.run("buildah", "add", empty, source, target)
    sandbox.run("buildah", "config", setting, empty)
    sandbox.run("buildah", "commit", "--rm", empty, tag)


def _load(sandbox: Sandbox, tag: str) -> None:
    archive = "/var/tmp/image.tar"
    sandbox.run("buildah", "push", tag, f"docker-archive:{archive}:{tag}")
    sandbox.run("ctr", "--namespace=k8s.io", "images", "import", archive)
    sandbox.run("rm", archive)
