"""The settings of a running daemon, and of the commands that talk to one."""

# msgspec copies an empty default for each instance.
# ruff: noqa: RUF012

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import structs

from streamctx.config import properties, secrets
from streamctx.config.inputs import InputMapping
from streamctx.config.model import ModelSettings, about
from streamctx.config.properties import Properties
from streamctx.core.limits import MAX_CLASSES, MAX_CONTEXTS

DEFAULT_CONTEXT = "default"

TOKENS = ("token", "read_token", "label_token")

SECRETS = frozenset({*TOKENS, "sasl_password", "ssl_password"})
"""The settings that are never shown or logged. URLs and clients' properties can hold further secrets."""

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_TOPIC_PATTERN = re.compile(r"[A-Za-z0-9._*?-]{1,249}")
_URL = re.compile(r"https?://[^\s/?#]+(/[^\s@]*)?")
_PREFIX = re.compile(r"[A-Za-z0-9._-]{1,200}")
_ADDRESS = re.compile(r"(\[[^\]\s]+\]|[^:\s/]+):(\d{1,5})", re.ASCII)
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([KMGT])(I?)B?", re.ASCII | re.IGNORECASE)
_UNITS = "KMGT"
_LEAST_MEMORY = "160MiB"
_PASSWORD_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_MECHANISM_OF = {
    **dict.fromkeys(("sasl_oauth_token_url", "sasl_oauth_token_file"), "OAUTHBEARER"),
    **dict.fromkeys(("sasl_oauth_scope", "sasl_oauth_extensions"), "OAUTHBEARER"),
    "sasl_aws_region": "AWS_MSK_IAM",
}


def read_size(text: str) -> int:
    """Return the bytes in a size such as `2GiB`, `2Gi` or `1.5 GB`."""
    if not (size := _SIZE.fullmatch(text.strip())):
        raise ValueError(f"must be a number with a unit, such as 2GiB or 1500MB, not {text!r}")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** (1 + _UNITS.index(size[2].upper())))


class Settings(ModelSettings, kw_only=True):
    """Everything that `streamctx run` needs."""

    bootstrap_servers: Annotated[
        str | None, about("Kafka brokers, as `host:port,host:port`. Unset, the daemon runs on SQLite.")
    ] = None
    prefix: Annotated[str, about("Starts every topic and group name. Instances with one prefix share the work.")] = (
        "streamctx"
    )
    data_dir: Annotated[
        str, about("A directory on local disk, for the cold store and, with no Kafka, the journal.")
    ] = "streamctx-data"

    listen: Annotated[str, about("The HTTP address, as `host:port`. Port 0 picks a free one.")] = "127.0.0.1:8470"
    advertise_url: Annotated[
        str | None, about("The URL at which other instances reach this one. Unset, it follows `listen`.")
    ] = None
    token: Annotated[str | None, about("The bearer token that HTTP requests must carry.")] = None
    read_token: Annotated[str | None, about("A further token, which only reads.")] = None
    label_token: Annotated[
        str | None, about("A further token, which only takes assignments and posts labels and skips.")
    ] = None
    allow_anonymous: Annotated[bool, about("Listen beyond loopback without a token.")] = False
    allowed_hosts: Annotated[
        Sequence[str], about("Further host names by which a daemon without a token may be reached.")
    ] = ()
    media_hosts: Annotated[
        Sequence[str], about("Hosts, or patterns (`*`, `?`), whose images and sounds the console loads unasked.")
    ] = ()

    log_format: Annotated[Literal["text", "json"], about("The form of log lines.")] = "text"
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], about("The least severe log lines to write.")
    ] = "info"

    max_contexts: Annotated[
        int, about("Most contexts with labels on one instance. Labels that would open another are rejected.")
    ] = MAX_CONTEXTS
    max_classes: Annotated[
        int, about("Most undeclared classes in a context. Labels that would add another are rejected.")
    ] = MAX_CLASSES
    memory_limit: Annotated[
        str | None, about("The memory to stay within, such as `2GiB`. Unset, 80% of what is available.")
    ] = None
    snapshot_interval: Annotated[
        float, about("Seconds between snapshots while labels arrive; longer when the state is large.")
    ] = 30.0

    topics: Annotated[
        Sequence[str], about("Input topics to read besides `<prefix>.labels` and `<prefix>.labels.*`.")
    ] = ()
    inputs: Annotated[
        dict[str, InputMapping],
        about("Further input topics, by name or pattern (`*`, `?`), and where each field is in them."),
    ] = {}
    schema_registry_url: Annotated[
        str | None, about("The Schema Registry of Avro, JSON Schema and Protobuf input.")
    ] = None
    schema_registry_properties: Annotated[Properties, about("Further properties of the Schema Registry's client.")] = {}
    kafka_client: Annotated[
        Literal["kafka-python", "confluent"], about("The library that reads and writes records.")
    ] = "kafka-python"
    kafka_python_properties: Annotated[
        Properties, about("Further properties of kafka-python, which always manages groups and topics.")
    ] = {}
    confluent_properties: Annotated[Properties, about("Further properties of confluent-kafka.")] = {}
    topic_config: Annotated[Properties, about("Kafka's settings for the topics that streamctx creates.")] = {}
    output_format: Annotated[Literal["json", "msgpack"], about("The encoding of records on the output topics.")] = (
        "json"
    )
    partitions: Annotated[
        int | None, about("Journal partitions, the most instances that can share the work. Fixed at creation; 8.")
    ] = None
    replication_factor: Annotated[
        int | None, about("Replicas of the topics that the daemon creates. Unset, the broker's default.")
    ] = None
    session_timeout: Annotated[
        float, about("Seconds of silence after which an instance's partitions go to the others.")
    ] = 10.0
    delivery_timeout: Annotated[
        float, about("Seconds after which a write to Kafka counts as failed, and is made again.")
    ] = 30.0

    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], about("How to connect to Kafka.")
    ] = "PLAINTEXT"
    ssl_cafile: Annotated[
        str | None, about("PEM file of the authorities that sign the brokers. Unset, the system's.")
    ] = None
    ssl_certfile: Annotated[str | None, about("PEM file of the client's certificate.")] = None
    ssl_keyfile: Annotated[str | None, about("PEM file of the client's private key.")] = None
    ssl_password: Annotated[str | None, about("The password of the client's private key.")] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM", "GSSAPI"],
        about("The SASL mechanism."),
    ] = "PLAIN"
    sasl_username: Annotated[str | None, about("The SASL user, or the OAuth client's id.")] = None
    sasl_password: Annotated[str | None, about("The SASL password, or the OAuth client's secret.")] = None
    sasl_oauth_token_url: Annotated[
        str | None, about("The endpoint that gives OAuth tokens for the client's id and secret.")
    ] = None
    sasl_oauth_scope: Annotated[str | None, about("The scope to ask of that endpoint.")] = None
    sasl_oauth_token_file: Annotated[
        str | None, about("A file that holds the current OAuth token, in place of an endpoint.")
    ] = None
    sasl_oauth_extensions: Annotated[dict[str, str], about("SASL extensions to send with the OAuth token.")] = {}
    sasl_aws_region: Annotated[str | None, about("The cluster's region, for `AWS_MSK_IAM`.")] = None

    def __post_init__(self) -> None:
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
        self._check_urls()
        for name in properties.CLIENT_TABLES:
            properties.check_client_properties(name, getattr(self, name))
        properties.check_topic_config(self.topic_config)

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
        for pattern in self.inputs:
            if not _TOPIC_PATTERN.fullmatch(pattern):
                raise ValueError(f"`inputs` holds {pattern!r}, which is not a topic's name or a pattern with * and ?")
        for name in ("topics", "inputs"):
            for topic in self.written_topics.intersection(getattr(self, name)):
                raise ValueError(f"`{name}` holds {topic!r}, which the daemon itself writes")

    def _check_urls(self) -> None:
        for name in ("schema_registry_url", "sasl_oauth_token_url"):
            if (urls := getattr(self, name)) is not None and not all(map(_URL.fullmatch, urls.split(","))):
                raise ValueError(f"`{name}` must be an http:// or https:// URL, with any password percent-encoded")
        if self.schema_registry_properties and self.schema_registry_url is None:
            raise ValueError("`schema_registry_properties` needs `schema_registry_url`")

    def _check_security(self) -> None:
        sasl, tls = self.security_protocol.startswith("SASL"), self.security_protocol.endswith("SSL")
        if sasl:
            self._check_login()
        elif self.sasl_username or self.sasl_password or self.sasl_mechanism not in _PASSWORD_MECHANISMS:
            raise ValueError("SASL credentials need `security_protocol` SASL_SSL or SASL_PLAINTEXT")
        for name, mechanism in _MECHANISM_OF.items():
            if getattr(self, name) and self.sasl_mechanism != mechanism:
                raise ValueError(f"`{name}` needs `sasl_mechanism` {mechanism}")
        if not tls and (self.ssl_cafile or self.ssl_certfile or self.ssl_keyfile):
            raise ValueError("TLS files need `security_protocol` SSL or SASL_SSL")
        if self.ssl_keyfile and not self.ssl_certfile:
            raise ValueError("`ssl_keyfile` needs `ssl_certfile`")

    def _check_login(self) -> None:
        mechanism, has_password = self.sasl_mechanism, self.sasl_username and self.sasl_password
        if mechanism in _PASSWORD_MECHANISMS and not has_password:
            raise ValueError(f"`security_protocol` {self.security_protocol} needs `sasl_username` and `sasl_password`")
        if mechanism == "OAUTHBEARER" and bool(self.sasl_oauth_token_url) == bool(self.sasl_oauth_token_file):
            raise ValueError("OAUTHBEARER needs either `sasl_oauth_token_url` or `sasl_oauth_token_file`")
        if self.sasl_oauth_token_url and not has_password:
            raise ValueError("`sasl_oauth_token_url` needs the client's `sasl_username` and `sasl_password`")
        if mechanism == "AWS_MSK_IAM" and not (self.sasl_aws_region and self.security_protocol == "SASL_SSL"):
            raise ValueError("AWS_MSK_IAM needs `sasl_aws_region`, and `security_protocol` SASL_SSL")

    def __repr__(self) -> str:
        """Show the settings, with secrets hidden."""
        fields = ", ".join(f"{name}={value!r}" for name, value in structs.asdict(self).items())
        return f"Settings({self.hide_secrets(fields)})"

    def hide_secrets(self, text: str) -> str:
        """Take every secret of these settings out of a text."""
        holders = (*SECRETS, *properties.CLIENT_TABLES, "schema_registry_url", "sasl_oauth_token_url")
        return secrets.hide(text, secrets.secrets_in("", {name: getattr(self, name) for name in holders}))

    def is_input(self, topic: str) -> bool:
        """Tell whether the daemon reads labels from a topic. A pattern passes over Kafka's and the daemon's own."""
        if topic in (*self.topics, *self.inputs) or f"{topic}.".startswith(f"{self.prefix}.labels."):
            return True
        is_internal = topic.startswith("_") or topic in self.written_topics
        return not is_internal and self.mapping_of(topic) is not None

    def mapping_of(self, topic: str) -> InputMapping | None:
        """Return the table in `inputs` with a topic's own name or else, of the patterns that match it, the longest."""
        stem = f"{self.prefix}.labels"
        matching = [pattern for pattern in self.inputs if fnmatchcase(topic, pattern)]
        if f"{topic}.".startswith(f"{stem}."):  # the prefix's own input topics need a pattern that begins as they do
            matching = [pattern for pattern in matching if pattern.startswith(stem)]
        best = max(matching, key=lambda pattern: (pattern == topic, len(pattern), pattern), default=None)
        return None if best is None else self.inputs[best]

    def context_of(self, topic: str) -> str:
        """Return the context of the events in an input topic that name none."""
        stem = f"{self.prefix}.labels."
        if f"{topic}.".startswith(stem):
            return topic[len(stem) :] or DEFAULT_CONTEXT
        return topic

    @property
    def written_topics(self) -> frozenset[str]:
        """The topics that the daemon writes, and so must never take input from."""
        return frozenset(f"{self.prefix}.{suffix}" for suffix in properties.WRITTEN_TOPICS)

    @property
    def servers(self) -> list[str]:
        """The Kafka brokers; empty for the embedded daemon."""
        return [server.strip() for server in (self.bootstrap_servers or "").split(",") if server.strip()]

    @property
    def address(self) -> tuple[str, int]:
        """The host and port of `listen`."""
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)
