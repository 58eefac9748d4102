"""Building and running the image with buildah, which needs no container engine and no registry of images."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from ast import literal_eval
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tests.deploy.files import DOCKERFILE, ROOT, check
from tests.support import require_program, unavailable
from tests.support.programs import cache_directory

BASE = "python:3.11-slim-bookworm"
_PIP_OPTIONS = ("index-url", "extra-index-url", "trusted-host", "proxy", "cert")


class Buildah:
    """Buildah with a store of its own in `directory`, so that the user's images and tags are left alone."""

    def __init__(self, directory: Path) -> None:
        self._program = require_program("buildah", install="buildah")
        if os.geteuid() != 0:
            unavailable("building the image takes root, for debootstrap and chroot")
        self._directory = directory
        store = ["--root", directory / "store", "--runroot", directory / "run", "--storage-driver", "vfs"]
        self.command = [self._program, *store]

    def __call__(self, *arguments: str | Path) -> str:
        """Run a subcommand that must succeed, and return its output."""
        return check(*self.command, *arguments).strip()

    def add_base(self) -> None:
        """Copy `BASE` from the user's store, or else give its name to Debian with Debian's Python."""
        archive = f"oci-archive:{self._directory / 'base.tar'}"
        if subprocess.run([self._program, "push", BASE, archive], capture_output=True, check=False).returncode == 0:
            container = self("from", archive)
        else:
            container = self("from", "scratch")
            self("add", container, _debian_with_python(), "/")
            self("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        self("commit", "--rm", container, f"docker.io/library/{BASE}")

    def build(self) -> str:
        """Build the Dockerfile as it stands, and return the image's name."""
        # Only Docker's format has a place for HEALTHCHECK.
        flags = ["--pull-never", "--isolation", "chroot", "--format", "docker", *self._pip_volumes()]
        self("build", *flags, "--file", DOCKERFILE, "--tag", "streamctx:test", ROOT)
        return "streamctx:test"

    def _pip_volumes(self) -> list[str]:
        """Return the flags that lend this machine's package index, and the authorities that it trusts, to the build."""
        listed = (line.split("=", 1) for line in check(sys.executable, "-m", "pip", "config", "list").splitlines())
        # The environment's options come last, since they override those of files.
        ordered = sorted(listed, key=lambda entry: entry[0].startswith(":env:"))
        options = {name.rpartition(".")[2]: " ".join(literal_eval(value).split()) for name, value in ordered}
        volumes = []
        if "cert" in options:
            volumes.append(f"--volume={options['cert']}:/etc/pip.pem:ro")
            options["cert"] = "/etc/pip.pem"
        config = self._directory / "pip.conf"
        lines = [f"{name}={options[name]}" for name in _PIP_OPTIONS if name in options]
        config.write_text("\n".join(["[global]", *lines]))
        return [*volumes, f"--volume={config}:/etc/pip.conf:ro"]


class Container:
    """A container of an image. It shares this machine's network, and keeps its files between commands."""

    def __init__(self, buildah: Buildah, image: str) -> None:
        self._buildah = buildah
        self._name = buildah("from", "--pull-never", image)
        self.config: dict[str, Any] = json.loads(buildah("inspect", "--type", "image", image))["Docker"]["config"]

    def command(self, *command: str, variables: Mapping[str, str] | None = None) -> list[str | Path]:
        """Return a command line that runs `command` as the image's user, with its variables and then `variables`."""
        flags = [f"--env={name}={value}" for name, value in (variables or {}).items()]
        return [*self._buildah.command, "run", "--isolation", "chroot", *flags, self._name, "--", *command]


def _debian_with_python() -> Path:
    """Return an archive of a minimal Debian 12 with Python 3.11 and pip. Debootstrap makes it on first use."""
    archive = cache_directory() / "bookworm-python.tar"
    if not archive.exists():
        debootstrap = require_program("debootstrap", install="debootstrap")
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            root, partial = Path(scratch, "root"), Path(scratch, archive.name)
            packages = "--include=python3-pip,python-is-python3"
            check(debootstrap, "--variant=minbase", packages, "bookworm", root, *_debian_mirrors()[:1])
            check("tar", "--create", "--file", partial, "--exclude=*.deb", "--exclude=./dev/*", ".", cwd=root)
            partial.rename(archive)
    return archive


def _debian_mirrors() -> list[str]:
    """Return the mirrors of Debian that this machine's apt uses. With none, debootstrap has a default."""
    if not shutil.which("apt-get"):
        return []
    return check("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
