import pytest

from streamctx.config.loading import SettingsError, load
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings


@pytest.fixture
def toml(tmp_path):
    def write(text):
        path = tmp_path / "settings.toml"
        path.write_text(text, encoding="utf-8")
        return path

    return write


def test_flags_beat_variables_which_beat_the_file(toml):
    file = toml('prefix = "file"\ndata_dir = "file"\ntoken = "file"')
    environ = {"STREAMCTX_PREFIX": "variable", "STREAMCTX_DATA_DIR": "variable", "STREAMCTX_TOKEN": ""}
    settings = load(Settings, {"prefix": "flag", "data_dir": None}, file, environ)
    assert (settings.prefix, settings.data_dir, settings.token) == ("flag", "variable", "file")


def test_text_is_read_as_the_settings_type():
    environ = {
        "STREAMCTX_TOLERANCE": "1e-4",
        "STREAMCTX_PARTITIONS": "3",
        "STREAMCTX_SHARE_TRUST": "Off",
        "STREAMCTX_TOPICS": "a, b",
        "STREAMCTX_CLASSES": '["a,b", "c"]',
        "STREAMCTX_CONTEXTS": '{"score-*": {"type": "scalar"}}',
        "STREAMCTX_TOKEN": "1234",
    }
    settings = load(Settings, {}, None, environ)
    assert (settings.tolerance, settings.partitions, settings.share_trust, settings.token) == (1e-4, 3, False, "1234")
    assert list(settings.topics) == ["a", "b"]
    assert settings.class_names == ("a,b", "c")
    assert settings.for_context("score-1").type == "scalar"


def test_a_file_command_passes_over_the_daemons_settings(toml):
    file = toml('\ufefflisten = "0.0.0.0:1"\nmodel = "vote"')
    assert load(ModelSettings, {}, None, {"STREAMCTX_CONFIG": str(file), "STREAMCTX_PREFIX": "p"}).model == "vote"


def test_variables_of_the_tests_and_of_kubernetes_are_not_settings():
    environ = {
        "STREAMCTX_TEST_BOOTSTRAP": "x",
        "STREAMCTX_SERVICE_HOST": "10.0.0.1",
        "STREAMCTX_SERVICE_PORT_HTTP": "8470",
        "STREAMCTX_PORT": "tcp://10.0.0.1:8470",
        "STREAMCTX_API_PORT_8470_TCP_ADDR": "10.0.0.1",
    }
    assert load(Settings, {}, None, environ) == Settings()


@pytest.mark.parametrize(
    ("text", "environ", "message"),
    [
        ("tolerence = 0.1", {}, "settings.toml: `tolerence` is not a setting; did you mean tolerance?"),
        ('bootstrap-servers = "a"', {}, "did you mean bootstrap_servers?"),
        ('[contexts.a]\nclases = ["x", "y"]', {}, "pattern 'a': `clases` is not a setting; did you mean classes?"),
        ('[contexts.a]\nmodel = "vote"', {}, "`model` cannot be set for one context"),
        ("[contexts.a]\nconfidence = 3", {}, "pattern 'a': a confidence must be above 0"),
        ("[contexts]\na = 3", {}, "pattern 'a': expected a table"),
        ("partitions = [1]", {}, "`partitions` has a wrong value"),
        ('groups = { a = ["x"], b = ["x"] }', {}, "'x' is in two groups, 'a' and 'b'"),
        ("groups = { a = [] }", {}, "group 'a' needs a list of annotators or patterns"),
        ('groups = { a = "gpt*" }', {}, "groups"),
        ("model =", {}, "is not valid TOML"),
        ("", {"STREAMCTX_BOOTSTRAP": "a"}, "did you mean STREAMCTX_BOOTSTRAP_SERVERS?"),
        ("", {"STREAMCTX_PORT": "80"}, "STREAMCTX_PORT is not a setting"),
        ("", {"STREAMCTX_MODEL": "best"}, "STREAMCTX_MODEL must be one of"),
        ("", {"STREAMCTX_PARTITIONS": "2.5"}, "STREAMCTX_PARTITIONS must be a whole number"),
        ("", {"STREAMCTX_SHARE_TRUST": "maybe"}, "must be true or false"),
        ("", {"STREAMCTX_CONTEXTS": "a=b"}, "STREAMCTX_CONTEXTS must be JSON"),
        ("", {"STREAMCTX_TOLERANCE": "nan"}, "`tolerance` must be at least"),
    ],
)
def test_a_wrong_setting_is_named_with_its_cause(toml, text, environ, message):
    with pytest.raises(SettingsError) as error:
        load(Settings, {}, toml(text), environ)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "environ"),
    [
        ("tokn = 'hunter2'", {}),
        ("token = hunter2", {}),
        ("token = ['hunter2']", {}),
        ("", {"STREAMCTX_TOKN": "hunter2"}),
    ],
)
def test_an_error_never_quotes_a_secret(toml, text, environ):
    with pytest.raises(SettingsError) as error:
        load(Settings, {}, toml(text), environ)
    assert "hunter2" not in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"cannot read the settings file .*none\.toml"):
        load(Settings, {}, tmp_path / "none.toml", {})
