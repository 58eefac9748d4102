import re
from pathlib import Path

import msgspec

from streamctx.cli import COMMANDS, command_parser, main
from streamctx.cli.commands.settings import toml
from streamctx.config.loading import description_of, load
from streamctx.config.service import Settings

DOCS = Path(__file__).parents[2] / "docs"


def test_the_printed_settings_hide_secrets_and_can_be_read_back(tmp_path, monkeypatch, capsys):
    file = tmp_path / "in.toml"
    file.write_text('[contexts."a \\"b\\" \\u007f*"]\nclasses = ["é", 2]\nclass_confidence = {"é" = 0.9}', "utf-8")
    monkeypatch.setenv("STREAMCTX_TOKEN", "hunter2")
    assert main(["settings", "--config", str(file), "--tolerance", "1e-5", "--no-share-trust"]) == 0
    printed = capsys.readouterr().out
    assert "hunter2" not in printed
    assert "# token = ***" in printed
    (copy := tmp_path / "out.toml").write_text(printed, "utf-8")
    expected = load(Settings, {"tolerance": 1e-5, "share_trust": False}, file, {})
    assert msgspec.json.encode(load(Settings, {}, copy, {})) == msgspec.json.encode(expected)


def test_a_mistyped_variable_stops_the_command(monkeypatch, capsys):
    monkeypatch.setenv("STREAMCTX_TOLERENCE", "0.1")
    assert main(["settings"]) == 2
    assert "did you mean STREAMCTX_TOLERANCE?" in capsys.readouterr().err


def reference_rows():
    defaults = msgspec.to_builtins(Settings())
    for field in msgspec.structs.fields(Settings):
        default = defaults[field.name]
        shown = "unset" if default in (None, (), [], {}) else f"`{toml(default)}`"
        yield f"| `{field.name}` | {shown} | {description_of(field)} |"


def test_the_reference_has_every_setting_with_its_default_and_meaning():
    text = (DOCS / "settings.md").read_text("utf-8")
    assert sorted(re.findall(r"^\| `[a-z_]+` \|.*", text, re.MULTILINE)) == sorted(reference_rows())


def test_the_references_example_files_are_valid(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / "settings.md").read_text("utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        (file := tmp_path / "example.toml").write_text(example, "utf-8")
        load(Settings, {}, file, {})


def test_the_manual_shows_every_command_and_only_flags_that_exist():
    text = (DOCS / "cli.md").read_text("utf-8")
    flags = {"--version", *re.findall(r"--[a-z-]+", "".join(command_parser(name).format_help() for name in COMMANDS))}
    assert all(f"streamctx {name}" in text for name in COMMANDS)
    assert set(re.findall(r"--[a-z][a-z-]+", text)) <= flags
