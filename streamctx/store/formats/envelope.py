"""The wrapping of stored state: a mark, a format version and a checksum around MessagePack with arrays."""

import struct
import zlib
from typing import Any

import msgpack
import numpy as np

from streamctx.store.errors import DamagedSnapshotError, NewerFormatError

_HEADER = struct.Struct("<4sHI")
_ARRAY = 1


def seal(mark: bytes, version: int, content: dict[str, Any]) -> bytes:
    """Serialise content under a four-byte mark, a format version and a checksum."""
    packer = msgpack.Packer(default=_pack_array, autoreset=False)
    packer.pack(content)
    body: memoryview = packer.getbuffer()  # which saves a copy of what may be most of the memory in use
    return _HEADER.pack(mark, version, zlib.crc32(body, version)) + body


def check(mark: bytes, version: int, data: bytes) -> None:
    """Raise unless the data is whole, and in a format no newer than `version`."""
    if len(data) < _HEADER.size or data[: len(mark)] != mark:
        raise DamagedSnapshotError("it does not begin with the expected mark")
    _, found, checksum = _HEADER.unpack_from(data)
    # The checksum covers the version, so that damage to that is not taken for a later release.
    if zlib.crc32(memoryview(data)[_HEADER.size :], found) != checksum:
        raise DamagedSnapshotError("its checksum does not match")
    if found > version:
        raise NewerFormatError(
            f"it has format {found}, and this release reads formats up to {version}; upgrade streamctx"
        )


def unseal(mark: bytes, version: int, data: bytes) -> dict[str, Any]:
    """Return the content of sealed data. Raises as `check` does."""
    check(mark, version, data)
    return unpack(memoryview(data)[_HEADER.size :])


def pack(content: dict[str, Any]) -> bytes:
    """Serialise content, which may hold arrays, with no header."""
    data: bytes = msgpack.packb(content, default=_pack_array)
    return data


def unpack(data: bytes | memoryview) -> dict[str, Any]:
    """Return the content of what `pack` returned. Its lists have become tuples."""
    content: dict[str, Any] = msgpack.unpackb(data, use_list=False, ext_hook=_unpack_array)
    return content


def _pack_array(array: np.ndarray) -> msgpack.ExtType:
    stored = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return msgpack.ExtType(_ARRAY, msgpack.packb((stored.dtype.str, stored.shape, stored.tobytes())))


def _unpack_array(_code: int, data: bytes) -> np.ndarray:
    dtype, shape, values = msgpack.unpackb(data)
    return np.frombuffer(values, dtype).reshape(shape)
