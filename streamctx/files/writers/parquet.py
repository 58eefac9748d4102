"""Write columns as Parquet. Needs the `parquet` extra."""

from types import NoneType
from typing import IO, Any

import msgspec
import pyarrow as pa
from pyarrow import parquet


def write(columns: dict[str, list[Any]], file: IO[bytes]) -> None:
    """Write a table. A column whose values differ in kind, or are nested, holds them as text or JSON."""
    parquet.write_table(pa.table({name: _array(values) for name, values in columns.items()}), file)


def _array(values: list[Any]) -> Any:
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {tuple}:
        return pa.array(values, pa.list_(pa.string()))
    if kinds == {list}:
        return pa.array(values, pa.list_(pa.float64()))
    if kinds in ({bool}, {int}, {float}):
        return pa.array(values)
    is_text = (str, NoneType)
    texts = [value if isinstance(value, is_text) else msgspec.json.encode(value).decode() for value in values]
    return pa.array(texts, pa.string())
