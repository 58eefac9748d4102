"""A bundle: all that is stored of some nodes of one kind, such as items, by name and not by number.

Snapshots and the cold store are both made of bundles.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from streamctx.core.columns.arrays import Array, Bools, Ints, get
from streamctx.core.columns.segments import Segments
from streamctx.core.events import Column, code_type
from streamctx.store.values import size_of

Columns: TypeAlias = dict[str, Any]
"""Arrays, with their rows on the last axis, and `Column`s. An array that is all 0 may be left out."""

NODES = "nodes"
"""The part that has one row for each node, with its `context` and its `name`."""


class Part:
    """Rows that each belong to one of a bundle's nodes, node by node: the labels of items, for example."""

    def __init__(self, count: Ints, columns: Columns) -> None:
        """Take each node's number of rows."""
        self.segments, self.columns = Segments(count), columns

    @classmethod
    def of_owners(cls, owner: Ints, nodes: int, columns: Columns) -> Self:
        """Return a part whose rows come in any order, given the place of each one's node."""
        return cls(np.bincount(owner, minlength=nodes), _take(columns, owner.argsort(kind="stable")))

    @classmethod
    def empty(cls, nodes: int) -> Self:
        return cls(np.zeros(nodes, np.intp), {})

    def __len__(self) -> int:
        return int(self.segments.count.sum())

    def __getitem__(self, name: str) -> Any:
        return self.columns[name]

    def numbers(self, name: str, dtype: type = np.int64) -> Array:
        """Return a column of one number a row, even if it was left out."""
        numbers: Array = self.columns[name] if name in self.columns else np.zeros(len(self), dtype)
        return numbers

    def any_by_node(self, rows: Bools) -> Bools:
        """Tell which nodes have any of some rows."""
        return self.count_by_node(rows) > 0

    def count_by_node(self, rows: Bools) -> Ints:
        """Return how many of some rows each node has."""
        return np.bincount(self.segments.owner[rows], minlength=len(self.segments))

    def take(self, nodes: Ints) -> "Part":
        """Return the rows of the nodes at some places."""
        return Part(self.segments.count.take(nodes), _take(self.columns, self.segments.places(nodes)))

    @staticmethod
    def concat(parts: Sequence["Part"]) -> "Part":
        """Join parts end to end."""
        examples = {name: values for part in parts for name, values in part.columns.items()}
        filled = [part for part in parts if len(part)] or parts[:1]
        columns: Columns = {}
        for name, example in examples.items():
            if isinstance(example, Column):
                columns[name] = Column.concat([part.columns.get(name) or Column.of([]) for part in filled])
            else:
                zeros = (np.zeros((*example.shape[:-1], len(part)), example.dtype) for part in filled)
                arrays = [part.columns.get(name, blank) for part, blank in zip(filled, zeros, strict=True)]
                columns[name] = np.concatenate(arrays, axis=-1)
        return Part(np.concatenate([part.segments.count for part in parts]), columns)

    def bytes_by_node(self) -> Array:
        """Estimate the size of each node's rows. A value is charged to all the rows that have it."""
        sizes = np.zeros(len(self))
        for values in self.columns.values():
            if isinstance(values, Column):
                users = np.bincount(values.codes, minlength=len(values.values))
                sizes += 2 + values.numbers(size_of) / users.take(values.codes)
            else:
                sizes += values.nbytes / max(len(sizes), 1)
        return self.segments.sum(sizes)

    def to_record(self) -> dict[str, Any]:
        """Return the part as values that `envelope` can hold."""
        count = self.segments.count
        columns = {
            name: (values.values, values.codes.astype(code_type(len(values.values))))
            if isinstance(values, Column)
            else values
            for name, values in self.columns.items()
            if isinstance(values, Column) or values.any()
        }
        return {"count": count.astype(code_type(int(count.max(initial=0)) + 1)), "columns": columns}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        columns = {
            name: Column(list(values[0]), values[1].astype(np.int32)) if isinstance(values, tuple) else values
            for name, values in record["columns"].items()
        }
        return cls(record["count"], columns)


def _column_bytes(column: Column[Any]) -> int:
    return column.codes.nbytes + sum(map(size_of, column.values))


def _take(columns: Columns, rows: Ints) -> Columns:
    return {
        name: values.take(rows) if isinstance(values, Column) else get(values, rows) for name, values in columns.items()
    }


class Bundle:
    """Some nodes, and their parts by name. A part that has no rows may be left out."""

    def __init__(self, parts: Mapping[str, Part]) -> None:
        self.parts = parts

    @classmethod
    def of(cls, context: Column[str], name: Column[str], columns: Columns, parts: Mapping[str, Part]) -> Self:
        """Return a bundle of named nodes, which have some columns of their own."""
        nodes = Part(np.ones(len(name.codes), np.intp), {"context": context, "name": name, **columns})
        return cls({NODES: nodes, **{key: part for key, part in parts.items() if len(part)}})

    @cached_property
    def nodes(self) -> Part:
        return self.parts[NODES]

    @property
    def context(self) -> Column[str]:
        context: Column[str] = self.nodes["context"]
        return context

    @property
    def name(self) -> Column[str]:
        name: Column[str] = self.nodes["name"]
        return name

    def __len__(self) -> int:
        return len(self.nodes.segments)

    def __getitem__(self, name: str) -> Part:
        return self.parts[name] if name in self.parts else Part.empty(len(self))

    def with_parts(self, parts: Mapping[str, Part]) -> "Bundle":
        return Bundle({**self.parts, **{key: part for key, part in parts.items() if len(part)}})

    def take(self, nodes: Ints, without: Sequence[str] = ()) -> "Bundle":
        """Return the nodes at some places, leaving out the parts named in `without`."""
        parts = ((name, self.parts[name].take(nodes)) for name in self.parts if name not in without)
        return Bundle({name: part for name, part in parts if len(part) or name == NODES})

    @staticmethod
    def concat(bundles: Sequence["Bundle"]) -> "Bundle":
        """Join one or more bundles end to end."""
        if len(bundles) == 1:
            return bundles[0]
        names = dict.fromkeys(name for bundle in bundles for name in bundle.parts)
        return Bundle({name: Part.concat([bundle[name] for bundle in bundles]) for name in names})

    def bytes_by_node(self) -> Array:
        """Estimate the size of all that the bundle has of each node."""
        return sum((part.bytes_by_node() for part in self.parts.values()), np.zeros(len(self)))

    @property
    def nbytes(self) -> float:
        """The size of the bundle's rows, by a quick estimate."""
        columns = (values for part in self.parts.values() for values in part.columns.values())
        return sum(_column_bytes(values) if isinstance(values, Column) else values.nbytes for values in columns)

    def names(self) -> Iterator[tuple[str, str]]:
        """Yield each node's context and name."""
        return zip(self.context.tolist(), self.name.tolist(), strict=True)

    def to_record(self) -> dict[str, Any]:
        """Return the bundle as values that `envelope` can hold."""
        return {name: part.to_record() for name, part in self.parts.items()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls({name: Part.from_record(part) for name, part in record.items()})
