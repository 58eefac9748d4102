"""A bundle as the cold store has it. Each part is compressed by itself, so that a search reads only what it needs."""

import zlib
from collections.abc import Iterator, Mapping
from hashlib import blake2b

from streamctx.store.bundle import Bundle, Part
from streamctx.store.cold import Blob, Holds, keys_of
from streamctx.store.errors import DamagedColdStoreError, DamagedSnapshotError
from streamctx.store.formats import envelope

FORMAT = 3
_MARK = b"SCXC"
_QUICKEST = 1  # of zlib's levels


def seal(holds: Holds, bundle: Bundle) -> Blob:
    """Return the blob of a bundle."""
    parts = {name: zlib.compress(envelope.pack(part), _QUICKEST) for name, part in bundle.to_record().items()}
    data = envelope.seal(_MARK, FORMAT, {"holds": int(holds), "parts": parts})
    return Blob(_name_of(data), data, keys_of(holds, bundle))


def unseal(data: bytes) -> tuple[Holds, Bundle]:
    """Return what a blob's data holds, or raise `DamagedColdStoreError`."""
    try:
        content = envelope.unseal(_MARK, FORMAT, data)
    except DamagedSnapshotError as error:
        raise DamagedColdStoreError(f"a bundle is damaged: {error}") from error
    return Holds(content["holds"]), Bundle(_CompressedParts(content["parts"]))


def of_data(data: bytes) -> Blob:
    """Return the blob that has some data, with its name and its keys."""
    return Blob(_name_of(data), data, keys_of(*unseal(data)))


def _name_of(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest()) >> 1


class _CompressedParts(Mapping[str, Part]):
    """Parts that are decoded when they are first read."""

    def __init__(self, compressed: Mapping[str, bytes]) -> None:
        self._compressed = compressed
        self._decoded: dict[str, Part] = {}

    def __getitem__(self, name: str) -> Part:
        if name not in self._decoded:
            self._decoded[name] = Part.from_record(envelope.unpack(zlib.decompress(self._compressed[name])))
        return self._decoded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._compressed

    def __iter__(self) -> Iterator[str]:
        return iter(self._compressed)

    def __len__(self) -> int:
        return len(self._compressed)
