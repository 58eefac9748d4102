"""Encode columns as Parquet."""

import io
from types import NoneType
from typing import Any

import msgspec
import pyarrow as pa
from pyarrow import parquet


def encode(columns: dict[str, list[Any]]) -> bytes:
    """Return a file's bytes. A column of mixed or nested values, other than lists of numbers, holds text or JSON."""
    file = io.BytesIO()
    parquet.write_table(pa.table({name: _array(name, values) for name, values in columns.items()}), file)
    return file.getvalue()


def _array(name: str, values: list[Any]) -> Any:
    kinds = set(map(type, values)) - {NoneType}
    if name == "flags" and values:
        return pa.array(values, pa.list_(pa.string()))
    if kinds == {list} and {type(part) for value in values for part in value or ()} == {float}:
        return pa.array(values, pa.list_(pa.float64()))
    if kinds in ({bool}, {int}, {float}):
        return pa.array(values)
    texts = [value if isinstance(value, str | NoneType) else msgspec.json.encode(value).decode() for value in values]
    return pa.array(texts, pa.string())
