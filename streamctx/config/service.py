"""The settings of a running daemon, and of the commands that talk to one."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from streamctx.config.model import ModelSettings
from streamctx.config.sizes import read_size
from streamctx.limits import MAX_CLASSES, MAX_CONTEXTS

TOKENS = ("token", "read_token", "label_token")

SECRETS = frozenset({*TOKENS, "sasl_password", "ssl_password"})
"""The settings that are never shown or logged."""

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_PREFIX = re.compile(r"[A-Za-z0-9._-]{1,200}")
_ADDRESS = re.compile(r"(\[[^\]\s]+\]|[^:\s/]+):(\d{1,5})", re.ASCII)
_LEAST_MEMORY = "160MiB"
_OWN_TOPICS = ("posteriors", "decisions", "annotators", "contexts", "rejected", "journal", "state", "trust")


class Settings(ModelSettings, kw_only=True):
    """Everything that `streamctx run` needs."""

    bootstrap_servers: Annotated[
        str | None, Meta(description="Kafka brokers, as `host:port,host:port`. Unset, the daemon runs on SQLite.")
    ] = None
    prefix: Annotated[
        str, Meta(description="Starts every topic and group name. Instances with one prefix share the work.")
    ] = "streamctx"
    data_dir: Annotated[str, Meta(description="Where the embedded daemon keeps its data. Unused with Kafka.")] = (
        "streamctx-data"
    )

    listen: Annotated[str, Meta(description="The HTTP address, as `host:port`. Port 0 picks a free one.")] = (
        "127.0.0.1:8470"
    )
    advertise_url: Annotated[
        str | None, Meta(description="The URL at which other instances reach this one. Unset, it follows `listen`.")
    ] = None
    token: Annotated[str | None, Meta(description="The bearer token that HTTP requests must carry.")] = None
    read_token: Annotated[str | None, Meta(description="A further token, which only reads.")] = None
    label_token: Annotated[
        str | None, Meta(description="A further token, which only takes assignments and posts labels and skips.")
    ] = None
    allow_anonymous: Annotated[bool, Meta(description="Listen beyond loopback without a token.")] = False
    allowed_hosts: Annotated[
        Sequence[str], Meta(description="Further host names by which a daemon without a token may be reached.")
    ] = ()

    log_format: Annotated[Literal["text", "json"], Meta(description="The form of log lines.")] = "text"
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], Meta(description="The least severe log lines to write.")
    ] = "info"

    max_contexts: Annotated[
        int, Meta(description="Most contexts with labels on one instance. Labels that would open another are rejected.")
    ] = MAX_CONTEXTS
    max_classes: Annotated[
        int, Meta(description="Most undeclared classes in a context. Labels that would add another are rejected.")
    ] = MAX_CLASSES
    memory_limit: Annotated[
        str | None,
        Meta(description="Memory past which labels are rejected, such as `2GiB`. Unset, 80% of what is available."),
    ] = None
    snapshot_interval: Annotated[
        float, Meta(description="Seconds between snapshots while labels arrive; longer when the state is large.")
    ] = 30.0

    topics: Annotated[
        Sequence[str], Meta(description="Input topics to read besides `<prefix>.labels` and `<prefix>.labels.*`.")
    ] = ()
    output_format: Annotated[
        Literal["json", "msgpack"], Meta(description="The encoding of records on the output topics.")
    ] = "json"
    partitions: Annotated[
        int | None,
        Meta(description="Journal partitions, the most instances that can share the work. Fixed at creation; 8."),
    ] = None
    replication_factor: Annotated[
        int | None, Meta(description="Replicas of the topics that the daemon creates. Unset, the broker's default.")
    ] = None
    session_timeout: Annotated[
        float, Meta(description="Seconds of silence after which an instance's partitions go to the others.")
    ] = 10.0
    delivery_timeout: Annotated[
        float, Meta(description="Seconds after which a write to Kafka counts as failed, and is made again.")
    ] = 30.0

    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], Meta(description="How to connect to Kafka.")
    ] = "PLAINTEXT"
    ssl_cafile: Annotated[
        str | None, Meta(description="PEM file of the authorities that sign the brokers. Unset, the system's.")
    ] = None
    ssl_certfile: Annotated[str | None, Meta(description="PEM file of the client's certificate.")] = None
    ssl_keyfile: Annotated[str | None, Meta(description="PEM file of the client's private key.")] = None
    ssl_password: Annotated[str | None, Meta(description="The password of the client's private key.")] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], Meta(description="The SASL mechanism.")
    ] = "PLAIN"
    sasl_username: Annotated[str | None, Meta(description="The SASL user.")] = None
    sasl_password: Annotated[str | None, Meta(description="The SASL password.")] = None

    def __post_init__(self) -> None:
        """Refuse settings that cannot be met or that contradict each other."""
        super().__post_init__()
        for name in (
            *("max_contexts", "max_classes", "snapshot_interval", "partitions", "replication_factor"),
            *("session_timeout", "delivery_timeout"),
        ):
            if (number := getattr(self, name)) is not None and not 0 < number < 2**31:
                raise ValueError(f"`{name}` must be above 0 and below 2^31, not {number}")
        if not (address := _ADDRESS.fullmatch(self.listen)) or int(address[2]) >= 2**16:
            raise ValueError(f"`listen` must be host:port, such as 127.0.0.1:8470, not {self.listen!r}")
        if self.advertise_url is not None and not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", self.advertise_url):
            raise ValueError("`advertise_url` must be an http:// or https:// URL without a user or password")
        self._check_tokens()
        self._check_memory_limit()
        self._check_topics()
        self._check_security()

    def _check_tokens(self) -> None:
        tokens = {name: token for name in TOKENS if (token := getattr(self, name)) is not None}
        for name, token in tokens.items():
            if not re.fullmatch(r"[!-~]+", token):
                raise ValueError(f"`{name}` must be printable ASCII without spaces, and not empty")
            if self.token is None:
                raise ValueError(f"`{name}` needs `token` too, without which every request may do everything")
        if len(set(tokens.values())) < len(tokens):
            raise ValueError("`token`, `read_token` and `label_token` must differ")

    def _check_memory_limit(self) -> None:
        try:
            if self.memory_limit is not None and read_size(self.memory_limit) < read_size(_LEAST_MEMORY):
                raise ValueError(f"must be at least {_LEAST_MEMORY}, not {self.memory_limit}")
        except ValueError as error:
            raise ValueError(f"`memory_limit` {error}") from None

    def _check_topics(self) -> None:
        if self.bootstrap_servers is not None and not self.servers:
            raise ValueError("`bootstrap_servers` is empty; name a broker, or leave it unset to run on SQLite")
        if not _PREFIX.fullmatch(self.prefix):
            raise ValueError(f"`prefix` must be 1 to 200 letters, digits, dots, dashes or `_`, not {self.prefix!r}")
        for topic in self.topics:
            if not _TOPIC.fullmatch(topic):
                raise ValueError(f"`topics` holds {topic!r}, which is not a Kafka topic name")
            if topic in (f"{self.prefix}.{suffix}" for suffix in _OWN_TOPICS):
                raise ValueError(f"`topics` holds {topic!r}, which the daemon itself writes")

    def _check_security(self) -> None:
        sasl, tls = self.security_protocol.startswith("SASL"), self.security_protocol.endswith("SSL")
        if sasl and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"`security_protocol` {self.security_protocol} needs `sasl_username` and `sasl_password`")
        if not sasl and (self.sasl_username or self.sasl_password):
            raise ValueError("SASL credentials need `security_protocol` SASL_SSL or SASL_PLAINTEXT")
        if not tls and (self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile):
            raise ValueError("TLS files need `security_protocol` SSL or SASL_SSL")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("`ssl_keyfile` needs `ssl_certfile`")

    def __repr__(self) -> str:
        """Show the settings, with secrets hidden."""
        shown = ((name, getattr(self, name)) for name in self.__struct_fields__)
        return f"Settings({', '.join(f'{k}=***' if v and k in SECRETS else f'{k}={v!r}' for k, v in shown)})"

    @property
    def servers(self) -> list[str]:
        """The Kafka brokers; empty for the embedded daemon."""
        return [server.strip() for server in (self.bootstrap_servers or "").split(",") if server.strip()]

    @property
    def address(self) -> tuple[str, int]:
        """The host and port of `listen`."""
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)
