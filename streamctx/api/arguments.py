"""Read the arguments of the Python interface: names, files and settings."""

import os
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias

import msgspec

from streamctx.config.model import ModelSettings
from streamctx.core.fields import read_name, shown
from streamctx.files.formats.sources import File, of_text
from streamctx.ingest.parse import builtin

Name: TypeAlias = str | int
Answer: TypeAlias = str | float | Sequence[float | str | Mapping[str, Any]] | Mapping[Any, float] | None
Time: TypeAlias = datetime | str | float | None
FilePath: TypeAlias = str | os.PathLike[str]


def as_files(given: Any) -> list[str | File]:
    """Return paths as text. A data frame stands for the CSV file that it would save, with any index that has a name."""
    if hasattr(given, "to_csv"):
        return [of_text("the data frame", given.convert_dtypes().to_csv(index=any(given.index.names)))]
    return [os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given)]


def model_settings(**given: Any) -> ModelSettings:
    """Check settings given as keywords, where `None` means unset."""
    if isinstance(classes := given.get("classes"), str):
        raise ValueError("`classes` is a list of names, not one string")
    if classes is not None:
        given["classes"] = [str(name).lower() if isinstance(name, bool) else name for name in map(builtin, classes)]
    try:
        return msgspec.convert({name: value for name, value in given.items() if value is not None}, ModelSettings)
    except msgspec.ValidationError as error:
        raise ValueError(f"bad settings: {error}") from None


def as_keywords(reason: str) -> str:
    """Reword a reason's advice for Python callers."""
    return re.sub(r"--(type|repeats) (\w+)", r'\1="\2"', reason)


def as_name(value: Any) -> str:
    """Return the name that a value spells. Raises `ValueError`."""
    try:
        return read_name(builtin(value))  # type: ignore[arg-type]
    except (ValueError, TypeError):
        raise ValueError(f"{shown(value)} is not a name: text or a number, within the limits") from None


def required_name(argument: str, value: Any) -> str:
    if not (name := as_name(value)):
        raise ValueError(f"`{argument}` is blank")
    return name


def optional_name(value: Name | None) -> str | None:
    return None if value is None else as_name(value)


def as_call(name: str, settings: Mapping[str, Any]) -> str:
    """Spell the call that gives some settings, for a `repr`."""
    return f"{name}({', '.join(f'{setting}={value!r}' for setting, value in settings.items())})"
