"""The settings of inputs, logins, clients and topics."""

import re
from pathlib import Path

import msgspec
import pytest

from streamctx.cli import main
from streamctx.config.loading import SettingsError, load
from streamctx.config.service import Settings

OAUTH = 'security_protocol = "SASL_SSL"\nsasl_mechanism = "OAUTHBEARER"\n'


@pytest.fixture
def from_toml(tmp_path):
    def read(text):
        (tmp_path / "in.toml").write_text(text)
        return load(Settings, {}, tmp_path / "in.toml", {})

    return read


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[inputs.a]\nanotator = "x"', "did you mean annotator"),
        ('[inputs.db.votes]\nitem = "x"', "quote that name"),
        ('[inputs.a]\nitem = "x..y"', "`item` must be a path"),
        ('[inputs.a]\nitem = "header:"', "`item` must be a path"),
        ('[inputs.a]\nprefix = "p"', "put it before the first table"),
        ('[inputs."a b"]', "not a topic's name"),
        ('[inputs."streamctx.posteriors"]', "the daemon itself writes"),
        ('schema_registry_url = "registry:8081"', "must be an http"),
        ('schema_registry_url = "https://me:a/b@registry"', "percent-encoded$"),
        ("[schema_registry_properties]\ntimeout = 1", "needs `schema_registry_url`"),
        ("[kafka_python_properties]\nacks = 1", "cannot hold `acks`"),
        ("[confluent_properties]\nrequest.required.acks = 1", "cannot hold `request.required.acks`"),
        ('[topic_config]\ncleanup.policy = "delete"', "need different ones"),
        ("[topic_config.journal]\nretention.ms = 5", "`journal.retention.ms`, which must be -1"),
        (OAUTH, "needs either `sasl_oauth_token_url` or"),
        (OAUTH + 'sasl_oauth_token_url = "https://id.example.com"', "needs the client's `sasl_username`"),
        ('sasl_oauth_token_file = "t"', "needs `sasl_mechanism` OAUTHBEARER"),
        ('security_protocol = "SASL_SSL"\nsasl_mechanism = "AWS_MSK_IAM"', "needs `sasl_aws_region`"),
        ('sasl_mechanism = "GSSAPI"', "need `security_protocol`"),
    ],
)
def test_a_mistake_is_named(from_toml, text, complaint):
    with pytest.raises(SettingsError, match=complaint):
        from_toml(text)


def test_a_topic_gets_its_own_table_or_the_longest_pattern_and_never_one_that_is_not_for_labels(from_toml):
    settings = from_toml('inputs = {"*" = {item = "any"}, "db.*" = {item = "db"}, "db.a" = {item = "own"}}')
    assert [settings.mapping_of(topic).item for topic in ("x", "db.b", "db.a")] == ["any", "db", "own"]
    assert not any(map(settings.is_input, ("streamctx.posteriors", "streamctx.rejected", "__consumer_offsets")))
    assert settings.mapping_of("streamctx.labels") is settings.mapping_of("streamctx.labels.c") is None
    assert from_toml('[inputs."streamctx.labels.*"]\nitem = "x"').mapping_of("streamctx.labels.c").item == "x"


def test_secrets_in_urls_and_properties_are_never_shown(from_toml, tmp_path, capsys):
    settings = from_toml(f"""{OAUTH}
        sasl_username = "me"
        sasl_password = "hunter1"
        sasl_oauth_token_url = "https://id.example.com/token?code=hunter2"
        schema_registry_url = "https://me:hunter3%40@registry.example.com"
        schema_registry_properties = {{ "bearer.auth.token" = "hunter4", timeout = 9 }}
        kafka_python_properties = {{ proxy_url = "socks5://me:hunter5@proxy.example.com" }}
        confluent_properties = {{ ssl.keystore.password = "hunter6", "ssl.key.pem" = "hunter7\\nhunter8" }}
    """)
    assert main(["settings", "--config", str(tmp_path / "in.toml")]) == 0
    printed = capsys.readouterr().out
    assert "hunter" not in printed + repr(settings) + settings.hide_secrets("hunter3@ hunter5 hunter6")
    assert '# schema_registry_url = "https://me:***@registry.example.com"' in printed
    assert '"timeout" = 9' in printed


def test_the_manuals_examples_are_valid(from_toml):
    page = (Path(__file__).parents[2] / "docs" / "kafka.md").read_text("utf-8")
    examples = [from_toml(text) for text in re.findall(r"```toml\n(.*?)```", page, re.DOTALL)]
    (mapping,) = filter(None, (example.mapping_of("reviews") for example in examples))
    assert mapping.context == "header:project"


def test_the_printed_tables_can_be_read_back(from_toml, tmp_path, capsys):
    settings = from_toml(r"""
        inputs = { "a.*" = { item = 'v1\.2' }, b = {} }
        topic_config = { segment.ms = 1, posteriors = { "flush.ms" = "2" } }
        confluent_properties = { "check.crcs" = false }
    """)
    assert settings.topic_config == {"segment.ms": 1, "posteriors.flush.ms": "2"}
    assert main(["settings", "--config", str(tmp_path / "in.toml")]) == 0
    assert msgspec.json.encode(from_toml(capsys.readouterr().out)) == msgspec.json.encode(settings)
