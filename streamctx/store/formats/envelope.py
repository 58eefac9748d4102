"""The wrapping of stored state: a mark, a format version and a checksum around MessagePack with arrays."""

import struct
import zlib
from typing import Any

import msgpack
import numpy as np

_HEADER = struct.Struct("<4sHI")
_ARRAY = 1


class DamagedSnapshotError(ValueError):
    """Stored state is cut short or altered."""


class NewerFormatError(ValueError):
    """Stored state was written by a later release."""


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
    content: dict[str, Any] = msgpack.unpackb(memoryview(data)[_HEADER.size :], use_list=False, ext_hook=_unpack_array)
    return content


def _pack_array(array: np.ndarray) -> msgpack.ExtType:
    stored = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return msgpack.ExtType(_ARRAY, msgpack.packb((stored.dtype.str, stored.shape, stored.tobytes())))


def _unpack_array(_code: int, data: bytes) -> np.ndarray:
    dtype, shape, values = msgpack.unpackb(data)
    return np.frombuffer(values, dtype).reshape(shape)
