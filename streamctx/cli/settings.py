"""`streamctx settings`: what `run` would use, as TOML."""

import argparse
import json
from collections.abc import Mapping

import msgspec

from streamctx.cli import options
from streamctx.cli.logs import HIDDEN
from streamctx.config.service import SECRETS, Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags, which are those of `run`."""
    options.add_daemon(parser)


def main(args: argparse.Namespace) -> None:
    """Print the settings. Secrets and what is unset are comments, so the output is a valid settings file."""
    values = msgspec.to_builtins(options.settings_from(args, Settings))
    contexts = values.pop("contexts")
    for name, value in values.items():
        if value is None:
            print(f"# {name} is unset")
        else:
            print(f"# {name} = {HIDDEN}" if name in SECRETS else f"{name} = {toml(value)}")
    for pattern, declared in contexts.items():
        print(f"\n[contexts.{toml(pattern)}]")
        for name, value in declared.items():
            if value is not None:
                print(f"{name} = {toml(value)}")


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
