"""A real PostgreSQL, and a real Kafka Connect with Debezium, on loopback."""

import csv
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tests.support import free_port, wait_until
from tests.support.broker import HOST, KAFKA_VERSION
from tests.support.java import JVM_FLAGS, errors_in, find_java, jars
from tests.support.programs import require_program

DEBEZIUM_VERSION = "3.7.1.Final"
USER = "postgres"

_ARTIFACTS = (
    *(f"org.apache.kafka:connect-{part}:{KAFKA_VERSION}" for part in ("runtime", "json", "transforms")),
    f"io.debezium:debezium-connector-postgres:{DEBEZIUM_VERSION}",
)


class Postgres:
    """A running server, which admits `USER` with any password."""

    def __init__(self, programs: Path, port: int) -> None:
        self.port = port
        self._psql = [str(programs / "psql"), "--no-psqlrc", "--quiet", "--csv", "--tuples-only"]
        self._psql += ["--set=ON_ERROR_STOP=1", f"--host={HOST}", f"--port={port}", f"--username={USER}"]

    def is_up(self) -> bool:
        return not subprocess.run([*self._psql, "--command=SELECT"], capture_output=True, check=False).returncode

    def execute(self, script: str) -> list[list[str]]:
        """Run statements, and return the rows of any that are queries."""
        done = subprocess.run(self._psql, input=script, capture_output=True, text=True, check=False)
        assert not done.returncode, done.stderr
        return list(csv.reader(done.stdout.splitlines()))


@contextmanager
def postgres() -> Iterator[Postgres]:
    """Run a server that logs changes for Debezium."""
    debians = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")), reverse=True)
    programs = Path(require_program(*debians, "initdb", install="PostgreSQL (Debian: postgresql)")).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="streamctx-postgres-") as home:
        if user:
            shutil.chown(home, user)
        initdb = [str(programs / "initdb"), "--auth=trust", f"--username={USER}", "--encoding=UTF8", "--no-sync", home]
        subprocess.run([*initdb, "--no-locale"], user=user, cwd=home, check=True, capture_output=True)
        database = Postgres(programs, free_port())
        settings = {"listen_addresses": HOST, "port": database.port, "unix_socket_directories": ""}
        flags = [f"--{name}={value}" for name, value in (settings | {"wal_level": "logical", "fsync": "off"}).items()]
        with subprocess.Popen([programs / "postgres", "-D", home, *flags], user=user, cwd=home) as server:
            try:
                wait_until(database.is_up, "PostgreSQL to start")
                yield database
            finally:
                server.send_signal(signal.SIGQUIT)


@contextmanager
def connect(directory: Path, bootstrap: str, connectors: list[Mapping[str, object]]) -> Iterator[None]:
    """Run Kafka Connect with some connectors, from when they have all taken their snapshots."""
    worker = {
        "bootstrap.servers": bootstrap,
        "listeners": f"http://{HOST}:{free_port()}",
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "offset.storage.file.filename": directory / "offsets",
        "plugin.discovery": "service_load",
    }
    files = [directory / f"{number}.properties" for number in range(len(connectors) + 1)]
    for file, properties in zip(files, [worker, *connectors], strict=True):
        file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    classes = jars(f"connect-{KAFKA_VERSION}-debezium-{DEBEZIUM_VERSION}", *_ARTIFACTS) / "*"
    command = [find_java(), *JVM_FLAGS, "-cp", classes, "org.apache.kafka.connect.cli.ConnectStandalone", *files]
    log = directory / "connect.log"
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT) as process:

        def is_streaming() -> bool:
            text = log.read_text(errors="replace")
            assert process.poll() is None, errors_in(text)
            return text.count("Processing messages") >= len(connectors)

        try:
            wait_until(is_streaming, f"Debezium to start (see {log})", timeout=180)
            yield
        finally:
            process.kill()
