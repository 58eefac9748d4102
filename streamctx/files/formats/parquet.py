"""Read a Parquet file as a table. Only this module needs pyarrow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamctx.core.events import Column
from streamctx.files.cells.values import cell_text
from streamctx.files.formats.table import HEAD, Block, Table
from streamctx.files.report import FileReport

_BATCH = 200_000


@dataclass(frozen=True)
class Parquet(Table):
    """A Parquet file. Its rows count from 1."""

    file: pq.ParquetFile

    @classmethod
    def of(cls, data: bytes, report: FileReport) -> "Parquet":
        """Open a file's bytes, and read its schema."""
        try:
            file = pq.ParquetFile(pa.BufferReader(data))
        except (pa.ArrowException, OSError) as error:
            raise report.error(f"the Parquet file is damaged or cut short ({error})") from None
        return cls(report, file.schema_arrow.names, 0, file)

    def blocks(self, places: Sequence[int], needed: int) -> Iterator[Block]:
        done = 0
        for columns in self._batches(places, _BATCH):
            lines = np.arange(done, done := done + len(columns[0].codes)) + 1
            yield Block(lines, columns)
            self.report.progress(done / self.file.metadata.num_rows)

    def head(self) -> list[list[str]]:
        columns = next(self._batches(range(len(self.header)), HEAD), [])
        return self._as_head(list(zip(*(column.tolist() for column in columns), strict=True)))

    def _batches(self, places: Sequence[int], size: int) -> Iterator[list[Column[str]]]:
        names = [self.header[place] for place in places]
        try:
            for batch in self.file.iter_batches(size, columns=list(dict.fromkeys(names))):
                yield [_column(batch.column(name)) for name in names]
        except (pa.ArrowException, OSError, KeyError) as error:
            raise self.report.error(f"the Parquet file cannot be read ({error})") from None


def _column(array: Any) -> Column[str]:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_temporal(array.type):
        array = array.cast(pa.string())
    if not (pa.types.is_primitive(array.type) or array.type in (pa.string(), pa.large_string())):
        return Column.of(list(map(cell_text, array.to_pylist())))
    encoded = array.dictionary_encode(null_encoding="encode")
    return Column(list(map(cell_text, encoded.dictionary.to_pylist())), encoded.indices.to_numpy().astype(np.int32))
