"""Flags that several commands share. A setting's flag and help come from its declaration."""

import argparse
import os
import unicodedata
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import inspect

from streamctx.cli.terminal import UsageError
from streamctx.config import loading
from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.messages import Status

KAFKA_SECURITY = [
    name for name in Settings.__struct_fields__ if name.startswith(("kafka_client", "security_", "ssl_", "sasl_"))
]
"""The settings of a connection to Kafka, which every command that makes one takes."""

_SETTING = "setting:"
_METAVARS = {
    "listen": "HOST:PORT",
    "bootstrap_servers": "HOST:PORT,...",
    "data_dir": "DIR",
    **dict.fromkeys(("advertise_url", "schema_registry_url", "sasl_oauth_token_url"), "URL"),
}


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of settings")


def add_settings(
    parser: argparse.ArgumentParser, title: str, names: Iterable[str], *, tables: bool = False
) -> Callable[..., argparse.Action]:
    """Add a flag for each named setting under one heading, and return that heading's `add_argument`.

    A setting that is a table gets a flag, which takes JSON, only with `tables`.
    """
    group = parser.add_argument_group(title)
    fields = {field.name: field for field in msgspec.structs.fields(Settings)}
    for name in names:
        if tables or not isinstance(loading.kind_of(fields[name]), inspect.DictType):
            group.add_argument(loading.flag_of(name), dest=_SETTING + name, **_flag(fields[name]))
    return group.add_argument


def add_model(parser: argparse.ArgumentParser) -> None:
    """Add `--config` and the flags of the model's settings."""
    add_config(parser)
    add_settings(parser, "model", ModelSettings.__struct_fields__)


def add_daemon(parser: argparse.ArgumentParser) -> None:
    """Add `--config` and a flag for every setting."""
    own = [name for name in Settings.__struct_fields__ if name not in ModelSettings.__struct_fields__]
    add_settings(parser, "daemon", (name for name in own if name not in KAFKA_SECURITY))
    add_model(parser)
    add_settings(parser, "Kafka security", KAFKA_SECURITY)


def add_filters(parser: argparse.ArgumentParser) -> None:
    """Add `--context` and `--status`."""
    parser.add_argument("--context", type=identifier, metavar="NAME", help="only this context")
    parser.add_argument("--status", choices=get_args(Status), help="only posteriors with this status")


def flags_from(args: argparse.Namespace) -> dict[str, object]:
    """Return the settings that were given as flags."""
    given = ((dest, value) for dest, value in vars(args).items() if dest.startswith(_SETTING) and value is not None)
    return {dest.removeprefix(_SETTING): value for dest, value in given}


def settings_from(args: argparse.Namespace, cls: type[loading.S], *, without: Container[str] = ()) -> loading.S:
    """Return the settings from the flags, `--config` and the environment, ignoring the flags in `without`."""
    flags = {name: value for name, value in flags_from(args).items() if name not in without}
    try:
        return loading.load(cls, flags, args.config, os.environ)
    except loading.SettingsError as error:
        raise UsageError(str(error)) from None


def positive(text: str) -> int:
    """Read a flag's value as a whole number above 0."""
    with suppress(ValueError):
        if (number := int(text)) > 0:
            return number
    raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")


def identifier(text: str) -> str:
    """Read a flag's value as an id, in the form in which ids are stored."""
    if not text.strip():
        raise argparse.ArgumentTypeError("must not be blank")
    return unicodedata.normalize("NFC", text.strip())


def _flag(field: msgspec.structs.FieldInfo) -> dict[str, Any]:
    kind, text = loading.kind_of(field), loading.description_of(field).replace("%", "%%")
    if isinstance(kind, inspect.BoolType):
        return {"action": argparse.BooleanOptionalAction, "help": text}
    if isinstance(field.default, str | int | float) and field.default != "":
        text += f" Default: {field.default}."
    if isinstance(kind, inspect.LiteralType):
        metavar = "|".join(map(str, kind.values))
    elif isinstance(kind, inspect.CollectionType):
        metavar = "A,B"
    else:
        metavar = {inspect.IntType: "N", inspect.FloatType: "X", inspect.DictType: "JSON"}.get(type(kind), "TEXT")
    return {"metavar": _METAVARS.get(field.name, metavar), "help": text}
