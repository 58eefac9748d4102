"""Copies of the cold bundles that snapshots name, in a compacted topic. Each is written once, and deleted once.

A key is a partition, a bundle's name, and the number of a piece of it, out of so many. `SHARED` lies in partition 0.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing

from streamctx.backends.kafka.connection import KafkaCluster
from streamctx.backends.kafka.protocols import Record, Writer
from streamctx.backends.kafka.reader import Reader

_PIECE_BYTES = 900_000
_BYTES_PER_WRITE = 2**23
_KEY = re.compile(rb"(-?\d+)/([0-9a-f]+)/(\d+)/(\d+)")


def _keys(partition: int, name: int, size: int) -> list[bytes]:
    pieces = -(-size // _PIECE_BYTES)
    return [b"%d/%x/%d/%d" % (partition, name, piece, pieces) for piece in range(pieces)]


class KafkaBundles:
    """`BundleCopies` in the cold topic."""

    def __init__(self, cluster: KafkaCluster, reader: Reader, writer: Writer) -> None:
        self._cluster, self._topic = cluster, cluster.topics.cold
        self._reader, self._writer = reader, writer

    def may_have_any(self, partition: int) -> bool:
        stored_in = max(partition, 0)
        return bool(self._reader.extents(self._topic, [stored_in])[stored_in])

    def write(self, partition: int, bundles: Iterable[tuple[int, bytes]]) -> None:
        records: list[Record] = []
        size = 0
        for name, data in bundles:
            for piece, key in enumerate(_keys(partition, name, len(data))):
                records.append((max(partition, 0), key, data[piece * _PIECE_BYTES : (piece + 1) * _PIECE_BYTES], ()))
            if (size := size + len(data)) >= _BYTES_PER_WRITE:
                self._writer.write(self._topic, records)
                records, size = [], 0
        if records:
            self._writer.write(self._topic, records)

    def delete(self, partition: int, sizes: Mapping[int, int]) -> None:
        self._delete(partition, [key for name, size in sizes.items() for key in _keys(partition, name, size)])

    def _delete(self, partition: int, keys: Collection[bytes]) -> None:
        if keys:
            self._writer.write(self._topic, [(max(partition, 0), key, None, ()) for key in keys])

    def scan(self, partition: int, wanted: Collection[int], kept: Callable[[int], bool]) -> Iterator[bytes | None]:
        unwanted: set[bytes] = set()
        pieces: dict[int, dict[int, bytes]] = {}
        with closing(Reader(self._cluster)) as reader:
            for record in reader.read_all(self._topic, max(partition, 0)):
                if not (key := _KEY.fullmatch(record.key or b"")) or int(key[1]) != partition:
                    continue
                name, data = int(key[2], 16), None
                if record.value is None:
                    unwanted.discard(key[0])
                elif name in wanted:
                    (own := pieces.setdefault(name, {}))[int(key[3])] = record.value
                    if len(own) == int(key[4]):
                        data = b"".join(piece for _, piece in sorted(pieces.pop(name).items()))
                elif not kept(name):
                    unwanted.add(key[0])
                yield data
        self._delete(partition, unwanted)
