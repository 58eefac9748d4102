"""Name the samples of labels. An annotator's labels of one item that differ in their sample all stand."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamctx.core.columns.arrays import Bools, Ints
from streamctx.core.composites import sample_in_order
from streamctx.core.events import Column, named, where
from streamctx.core.fields import Given, read_long_name
from streamctx.core.times import NO_TIME, iso_time


def read_sample(value: Given) -> str | None:
    """Return a sample's name, or `None` if none is given. A blank name means the unnamed sample."""
    return None if value is None else read_long_name(value)


class Samples(NamedTuple):
    """The sample of each of some rows."""

    name: Column[str | None]
    is_swapped: Bools  # a label whose `left` is its composite's second part
    needs_name: Bools  # a label that is to be a sample of its own, and has neither `id` nor `time` to be named by

    @classmethod
    def of(
        cls, given: Column[str | None], is_swapped: Bools, keeps_all: Bools, ids: Column[str], time: Ints
    ) -> "Samples":
        """Name the rows that `keeps_all` marks, unless their sample is given: by their id, or else their time."""
        if not keeps_all.any():
            return cls(given, is_swapped, keeps_all)
        samples = cls(given, is_swapped, keeps_all & given.mask(lambda name: name is None))
        by_id = samples.needs_name & named(ids)
        samples = samples.with_names(by_id, ids.take(by_id).tolist())
        by_time = samples.needs_name & (time != NO_TIME)
        return samples.with_names(by_time, list(map(iso_time, time[by_time].tolist())))

    def with_names(self, rows: Bools, names: Sequence[str]) -> "Samples":
        """Give the marked rows these names, in order."""
        return self._renamed(rows, Column.of(names))

    def with_name(self, rows: Bools, name: str) -> "Samples":
        """Give the marked rows one name."""
        return self._renamed(rows, Column.full(name, int(rows.sum())))

    def _renamed(self, rows: Bools, new: Column[str | None]) -> "Samples":
        if not rows.any():
            return self
        codes = np.zeros(len(rows), np.int32)
        codes[rows] = new.codes
        return Samples(where(rows, Column(new.values, codes), self.name), self.is_swapped, self.needs_name & ~rows)

    def stored(self) -> Column[str]:
        """Return the names as events hold them, which also tell whether the sides were swapped."""
        names = self.name.map(lambda name: name or "")
        if not self.is_swapped.any():
            return names
        return where(self.is_swapped, names.map(lambda name: sample_in_order(name, is_swapped=True)), names)
