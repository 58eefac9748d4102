"""`streamctx settings`: what `run` would use, as TOML."""

import argparse
import json
from collections.abc import Mapping

import msgspec

from streamctx.cli import options
from streamctx.config.model import ModelSettings
from streamctx.config.properties import CLIENT_TABLES
from streamctx.config.secrets import HIDDEN, hide, secrets_in
from streamctx.config.service import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_daemon(parser)


def main(args: argparse.Namespace) -> None:
    """Print the settings. Secrets and what is unset are comments, so the output is a valid settings file."""
    values = msgspec.to_builtins(options.settings_from(args, Settings))
    by_pattern = {name: values.pop(name) for name in ("contexts", "inputs")}
    tables = {name: values.pop(name) for name in (*CLIENT_TABLES, "topic_config") if values[name]}
    for name, value in values.items():
        print(f"# {name} is unset" if value is None else _assignment(name, name, value))
    for setting, table in tables.items():
        print(f"\n[{setting}]")
        for name, value in table.items():
            print(_assignment(toml(name), name, value))
    for setting, patterns in by_pattern.items():
        for pattern, declared in patterns.items():
            print(f"\n[{setting}.{toml(pattern)}]")
            for name, value in declared.items():
                if value is not None:
                    print(f"{name} = {toml(value)}")


def _assignment(key: str, name: str, value: object) -> str:
    """Return the TOML line for a setting or, if it holds a secret, a comment with the secret hidden."""
    secrets = [] if name in ModelSettings.__struct_fields__ else list(secrets_in(name, value))
    if not secrets:
        return f"{key} = {toml(value)}"
    shown = hide(value, secrets) if isinstance(value, str) else HIDDEN
    return f"# {key} = {HIDDEN if shown == HIDDEN else toml(shown)}"


def toml(value: object) -> str:
    """Spell a setting's value in TOML.

    >>> print(toml({"a b": [True, 0.5, "é"]}))
    {"a b" = [true, 0.5, "é"]}
    """
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    if isinstance(value, str):
        quoted = json.dumps(value, ensure_ascii=False)
        return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
    return str(value).lower()
