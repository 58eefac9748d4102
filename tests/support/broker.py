"""A real, one-node Apache Kafka broker on loopback.

`Broker` runs Kafka's Maven artifact on the local Java; `any_broker` prefers a container.
`python -m tests.support.broker` runs one until it is interrupted.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from tests.support import MissingProgram, find_program, free_port, wait_until
from tests.support.java import JVM_FLAGS, ToolError, errors_in, find_java, jars, run

KAFKA_VERSION = "4.3.1"
OLD_KAFKA_VERSION = "2.8.2"
HOST = "127.0.0.1"
START_TIMEOUT = 120.0

_CLUSTER_ID = "c3RyZWFtY3R4LXRlc3RzAA"
_READY = "Kafka Server started"

_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "broker.heartbeat.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}


class Broker:
    """A broker process that keeps its data in `directory`, and its ports, across restarts.

    `bootstrap` is always plain text. `sasl=True` adds a SASL_PLAINTEXT listener that admits `username` and
    `password` by any of `mechanisms`. `tls=True` adds an SSL listener whose self-signed `certificate` is its
    own authority and, with `private_key`, serves as a client's too. Both together add SASL_SSL as well.
    `address(protocol)` says where each listens. `relayed` adds a plain listener on a port, which clients are told
    to reach at another address. `settings` override Kafka's server properties. `policy=True` applies
    `ProviderPolicy.java` to new topics. OAUTHBEARER admits unsigned tokens that are in date and have `scope`.
    """

    username = "streamctx"
    password = "test-broker-password"
    mechanisms = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
    scope = "labels"
    version = KAFKA_VERSION
    ready_line = _READY

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        sasl: bool = False,
        tls: bool = False,
        policy: bool = False,
        relayed: tuple[int, str] | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.directory = directory
        self.log = directory / "broker.log"
        self.certificate = directory / "certificate.pem"
        self.private_key = directory / "key.pem"
        self._keystore = directory / "keystore.pem"
        self._properties = directory / "server.properties"
        self._data = directory / "data"
        self._sasl = sasl
        self._tls = tls
        self._policy = policy
        self._relayed = relayed
        self.overrides = dict(settings or {})
        optional = {"SASL_PLAINTEXT": sasl, "SSL": tls, "SASL_SSL": sasl and tls}
        self._ports = {"PLAINTEXT": port or free_port()}
        self._ports |= {protocol: free_port() for protocol, wanted in optional.items() if wanted}
        self.controller = f"{HOST}:{free_port()}"
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def bootstrap(self) -> str:
        return self.address("PLAINTEXT")

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def address(self, protocol: str) -> str:
        """Return host:port of the listener for one of Kafka's security protocols."""
        return f"{HOST}:{self._ports[protocol]}"

    def start(self) -> None:
        """Start the broker, and return once it serves clients."""
        if self.running:
            raise ToolError("the broker is already running")
        classes = f"{_kafka_jars(self.version) / '*'}{os.pathsep}{self.directory}"
        java = [find_java(), *JVM_FLAGS, "-cp", classes]
        self._prepare(java)
        with self.log.open("ab") as output, self.log.open("rb") as log:
            start = output.tell()
            self._process = subprocess.Popen(
                [*java, "-Dorg.slf4j.simpleLogger.showDateTime=true", "kafka.Kafka", self._properties],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

            def ready() -> bool:
                running = self.running
                log.seek(start)
                text = log.read().decode(errors="replace")
                if not running:
                    raise ToolError(f"the broker exited while starting:\n{errors_in(text)}")
                return self.ready_line in text

            try:
                wait_until(ready, f"the broker to start (see {self.log})", timeout=START_TIMEOUT)
            except BaseException:
                self.kill()
                raise

    def stop(self) -> None:
        """Shut the broker down in good order, if it is running."""
        if self._process is not None:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=30)
        self.kill()

    def kill(self) -> None:
        """End the broker as a crash would, if it is running."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def signal(self, number: int) -> None:
        assert self._process is not None
        self._process.send_signal(number)
        if number == signal.SIGSTOP:  # its threads stop one by one
            os.waitpid(self._process.pid, os.WUNTRACED)

    def restart(self) -> None:
        self.stop()
        self.start()

    def _prepare(self, java: list[str]) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in self._settings().items()))
        if self._tls and not self._keystore.exists():
            self._make_certificate()
        if self._policy:
            javac = find_program("javac", install="a Java compiler (Debian: default-jdk-headless)")
            run(javac, "-cp", java[-1], "-d", self.directory, Path(__file__).with_name("ProviderPolicy.java"))
        self._prepare_metadata(java)

    def _prepare_metadata(self, java: list[str]) -> None:
        if not (self._data / "meta.properties").exists():
            scram = [name for name in self.mechanisms if self._sasl and name.startswith("SCRAM")]
            users = [f"--add-scram={name}=[name={self.username},password={self.password}]" for name in scram]
            run(*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", self._properties, *users)

    def _settings(self) -> dict[str, object]:
        listeners = ",".join(f"{protocol}://{self.address(protocol)}" for protocol in self._ports)
        protocols = ",".join(f"{protocol}:{protocol}" for protocol in self._ports)
        settings: dict[str, object] = {
            **_SETTINGS,
            "log.dirs": self._data,
            "controller.quorum.voters": f"1@{self.controller}",
            "listeners": f"{listeners},CONTROLLER://{self.controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
        }
        if self._relayed:
            port, address = self._relayed
            settings["listeners"] += f",RELAYED://{HOST}:{port}"
            settings["advertised.listeners"] += f",RELAYED://{address}"
            settings["listener.security.protocol.map"] += ",RELAYED:PLAINTEXT"
        if self._policy:
            settings["create.topic.policy.class.name"] = "ProviderPolicy"
        if self._sasl:
            modules = dict.fromkeys(self.mechanisms, "scram.ScramLoginModule required")
            modules["PLAIN"] = f'plain.PlainLoginModule required user_{self.username}="{self.password}"'
            modules["OAUTHBEARER"] = (
                'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" '
                f'unsecuredValidatorRequiredScope="{self.scope}" unsecuredValidatorAllowableClockSkewMs="500"'
            )
            settings["sasl.enabled.mechanisms"] = ",".join(modules)
            for listener in ("sasl_plaintext", "sasl_ssl"):
                settings[f"listener.name.{listener}.oauthbearer.connections.max.reauth.ms"] = 3_600_000
                for mechanism, module in modules.items():
                    key = f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"
                    settings[key] = f"org.apache.kafka.common.security.{module};"
        if self._tls:
            settings |= {
                "ssl.keystore.type": "PEM",
                "ssl.keystore.location": self._keystore,
                "ssl.truststore.type": "PEM",
                "ssl.truststore.location": self.certificate,
            }
        return settings | self.overrides

    def _make_certificate(self) -> None:
        run(
            find_program("openssl", install="OpenSSL"),
            *("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "30", "-subj", "/CN=localhost"),
            *("-addext", f"subjectAltName=DNS:localhost,IP:{HOST}"),
            *("-keyout", self.private_key, "-out", self.certificate),
        )
        self._keystore.write_text(self.private_key.read_text() + self.certificate.read_text())


class OldBroker(Broker):
    """A broker of `OLD_KAFKA_VERSION` with its own ZooKeeper, which creates topics on demand as that version does."""

    version = OLD_KAFKA_VERSION
    ready_line = "] started"
    _zookeeper: subprocess.Popen[bytes] | None = None

    def kill(self) -> None:
        super().kill()
        if self._zookeeper is not None:
            self._zookeeper.kill()
            self._zookeeper.wait()
            self._zookeeper = None

    def _prepare_metadata(self, java: list[str]) -> None:
        config = self.directory / "zookeeper.properties"
        port = self.controller.partition(":")[2]
        lines = f"dataDir={self.directory}/zookeeper", f"clientPortAddress={HOST}", f"clientPort={port}"
        config.write_text("\n".join((*lines, "admin.enableServer=false")))
        with (self.directory / "zookeeper.log").open("ab") as log:
            command = [*java, "org.apache.zookeeper.server.ZooKeeperServerMain", str(config)]
            self._zookeeper = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _settings(self) -> dict[str, object]:
        of_kraft = ("process.roles", "node.id", "controller.", "listener.", "auto.create")
        settings = {key: value for key, value in super()._settings().items() if not key.startswith(of_kraft)}
        return settings | {"listeners": settings["advertised.listeners"], "zookeeper.connect": self.controller}


@contextmanager
def any_broker(port: int | None = None) -> Iterator[str]:
    """Run a throwaway broker, in a container if a Docker engine answers, and yield its address."""
    if _docker_answers():
        with _container(port or free_port()) as address:
            yield address
    else:
        with tempfile.TemporaryDirectory(prefix="streamctx-kafka-") as home, Broker(Path(home), port=port) as broker:
            yield broker.bootstrap


def _docker_answers() -> bool:
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def _container(port: int) -> Iterator[str]:
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    # Brokers reach each other on a listener of their own: the published port means nothing inside the container.
    settings = _SETTINGS | {
        "controller.quorum.voters": "1@localhost:9093",
        "inter.broker.listener.name": "INTERNAL",
        "listeners": "PLAINTEXT://:9092,CONTROLLER://localhost:9093,INTERNAL://localhost:9094",
        "advertised.listeners": f"PLAINTEXT://{HOST}:{port},INTERNAL://localhost:9094",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT",
    }
    container = DockerContainer(f"apache/kafka:{KAFKA_VERSION}")
    container.ports["9092"] = (HOST, port)  # with_bind_ports can only publish on every interface.
    for key, value in settings.items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", str(value))
    with container.waiting_for(LogMessageWaitStrategy(_READY).with_startup_timeout(int(START_TIMEOUT))):
        yield f"{HOST}:{port}"


def _kafka_jars(version: str) -> Path:
    return jars(f"kafka-{version}", f"org.apache.kafka:kafka_2.13:{version}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a throwaway Kafka broker on loopback until interrupted.")
    parser.add_argument("--port", type=int, default=9092, help="0 picks a free port (default: %(default)s)")
    port = parser.parse_args().port
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), any_broker(port) as address:
            print(f"Kafka {KAFKA_VERSION} is listening on {address}. Ctrl-C stops it and deletes its data.", flush=True)
            signal.pause()
    except (ToolError, MissingProgram) as error:
        sys.exit(f"Cannot start Kafka: {error}")


if __name__ == "__main__":
    main()
