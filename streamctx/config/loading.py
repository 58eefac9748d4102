"""Reading settings: flags first, then `STREAMCTX_*` variables, then a TOML file."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from streamctx.config import properties
from streamctx.config.inputs import InputMapping
from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.config.service import Settings

S = TypeVar("S", bound=ModelSettings)
T = TypeVar("T", bound=msgspec.Struct)

PREFIX = "STREAMCTX_"
CONFIG_VARIABLE = PREFIX + "CONFIG"

# Kubernetes sets these in every pod, for each Service whose name begins with "streamctx".
_SERVICE_LINK = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT_\d+_(TCP|UDP|SCTP)(_.+)?)")
_BY_PATTERN: dict[str, tuple[type[msgspec.Struct], str]] = {
    "contexts": (ContextSettings, "context"),
    "inputs": (InputMapping, "input"),
}
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class SettingsError(ValueError):
    """A setting is unknown, malformed or contradicts another. The message never quotes a secret."""


def load(cls: type[S], flags: Mapping[str, object], config_file: Path | None, environ: Mapping[str, str]) -> S:
    """Return the settings in effect. Flags that are `None`, and variables that are empty, count as unset.

    One file and one environment serve every command, so settings of the daemon that `cls` lacks are passed over.

    >>> load(ModelSettings, {"model": "vote"}, None, {"STREAMCTX_CLASSES": "no, yes"}).class_names
    ('no', 'yes')
    """
    if config_file is None and environ.get(CONFIG_VARIABLE):
        config_file = Path(environ[CONFIG_VARIABLE])
    given = {name: (value, f"{config_file}: `{name}`") for name, value in _read_file(config_file).items()}
    given |= {name: (value, variable_of(name)) for name, value in _read_environment(environ).items()}
    given |= {name: (value, flag_of(name)) for name, value in flags.items() if value is not None}
    return _build(cls, given)


def context_fields(flags: Mapping[str, object]) -> dict[str, object]:
    """Convert the flags that are settings of a context, without checking them against each other."""
    fields = (field for field in msgspec.structs.fields(ContextSettings) if field.name in flags)
    return {field.name: _convert(field, flags[field.name], flag_of(field.name)) for field in fields}


def flag_of(name: str) -> str:
    """Return the flag that sets a setting."""
    return "--" + name.replace("_", "-")


def variable_of(name: str) -> str:
    """Return the environment variable that sets a setting."""
    return PREFIX + name.upper()


def description_of(field: msgspec.structs.FieldInfo) -> str:
    """Return the sentence that documents a setting."""
    info = inspect.type_info(field.type)
    schema = info.extra_json_schema if isinstance(info, inspect.Metadata) else None
    return str((schema or {}).get("description", ""))


def kind_of(field: msgspec.structs.FieldInfo) -> inspect.Type:
    """Return a setting's type, without its description and without `None`."""
    info = inspect.type_info(field.type)
    if isinstance(info, inspect.Metadata):
        info = info.type
    if isinstance(info, inspect.UnionType):
        return next(member for member in info.types if not isinstance(member, inspect.NoneType))
    return info


def suggestion(name: str, known: Collection[str]) -> str:
    """Return the end of a sentence that offers the known name nearest to a mistyped one, if any is near.

    >>> suggestion("tolerence", ["model", "tolerance"])
    '; did you mean tolerance?'
    """
    near = difflib.get_close_matches(name, known, n=1) or [other for other in known if name and name in other]
    return f"; did you mean {near[0]}?" if near else ""


def _read_file(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8 text") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    _check_names(table, Settings.__struct_fields__, f"{path}:")
    return table


def _read_environment(environ: Mapping[str, str]) -> dict[str, str]:
    names = {variable_of(name): name for name in Settings.__struct_fields__}
    for variable, value in environ.items():
        if variable.startswith(PREFIX) and variable not in names and not _belongs_to_others(variable, value):
            known = [known.removeprefix(PREFIX) for known in (*names, CONFIG_VARIABLE)]
            hint = suggestion(variable.removeprefix(PREFIX).upper(), known).replace("mean ", f"mean {PREFIX}")
            raise SettingsError(f"{variable} is not a setting{hint}")
    return {name: environ[variable] for variable, name in names.items() if environ.get(variable)}


def _belongs_to_others(variable: str, value: str) -> bool:
    return (
        variable == CONFIG_VARIABLE
        or variable.startswith(PREFIX + "TEST_")
        or _SERVICE_LINK.fullmatch(variable) is not None
        or (variable.endswith("_PORT") and value.startswith(("tcp://", "udp://", "sctp://")))
    )


def _check_names(table: Mapping[str, object], known: Collection[str], where: str, subject: str = "") -> None:
    for name in table:
        if name not in known:
            if name in Settings.__struct_fields__:
                raise SettingsError(f"{where} `{name}` cannot be set for one {subject}; put it before the first table")
            raise SettingsError(f"{where} `{name}` is not a setting{suggestion(name.lower(), known)}")


def _convert(field: msgspec.structs.FieldInfo, value: object, origin: str) -> object:
    kind = kind_of(field)
    if isinstance(value, str):
        value = _from_text(value, kind, origin)
    if field.name in _BY_PATTERN and isinstance(value, dict):
        cls, subject = _BY_PATTERN[field.name]
        return {key: _convert_table(cls, table, f"{origin}, pattern {key!r}:", subject) for key, table in value.items()}
    if field.name in (*properties.CLIENT_TABLES, "topic_config") and isinstance(value, dict):
        value = properties.flattened(value)
    if isinstance(kind, inspect.LiteralType) and value not in kind.values:
        raise SettingsError(f"{origin} must be one of {', '.join(map(str, kind.values))}, not {value!r}")
    try:
        return msgspec.convert(value, field.type, strict=False, dec_hook=lambda target, given: target(given))
    except msgspec.ValidationError as error:
        raise SettingsError(f"{origin} has a wrong value: {error}") from None


def _convert_table(cls: type[T], table: object, where: str, subject: str) -> T:
    if not isinstance(table, dict):
        raise SettingsError(f"{where} expected a table of settings")
    for name, value in table.items():
        if isinstance(value, dict) and name not in (*Settings.__struct_fields__, *cls.__struct_fields__):
            raise SettingsError(f"{where} `{name}` is a table; if it is part of a name with dots, quote that name")
    _check_names(table, cls.__struct_fields__, where, subject)
    return _build(cls, {name: (value, f"{where} `{name}`") for name, value in table.items()}, f"{where} ")


def _build(cls: type[T], given: Mapping[str, tuple[object, str]], where: str = "") -> T:
    """Make a struct from each field's value and the origin of that value, which an error names."""
    chosen = {f.name: _convert(f, *given[f.name]) for f in msgspec.structs.fields(cls) if f.name in given}
    try:
        return cls(**chosen)
    except ValueError as error:
        raise SettingsError(f"{where}{error}") from None


def _from_text(text: str, kind: inspect.Type, origin: str) -> object:
    """Read text as the setting's type: a list is comma-separated or JSON, and a table is JSON."""
    is_list = isinstance(kind, inspect.CollectionType)
    if isinstance(kind, inspect.DictType) or (is_list and text.lstrip().startswith("[")):
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError as error:
            raise SettingsError(f"{origin} must be JSON: {error}") from None
    if is_list:
        return [part.strip() for part in text.split(",")] if text.strip() else []
    if isinstance(kind, inspect.BoolType):
        if text.strip().lower() not in _BOOLEANS:
            raise SettingsError(f"{origin} must be true or false, not {text!r}")
        return _BOOLEANS[text.strip().lower()]
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        whole = isinstance(kind, inspect.IntType)
        try:
            return int(text) if whole else float(text)
        except ValueError:
            raise SettingsError(f"{origin} must be a {'whole ' if whole else ''}number, not {text!r}") from None
    return text
