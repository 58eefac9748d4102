"""Read a bearing."""

import numpy as np

from streamctx.core.values import as_reals
from streamctx.labeltypes.base.codec import Codec


def degrees_apart(one, other):
    return np.abs((np.subtract(one, other) + 180) % 360 - 180)


def as_vectors(degrees):
    """Return unit vectors, as complex numbers."""
    return np.exp(1j * np.radians(degrees))


def as_degrees(vectors):
    return np.angle(vectors, deg=True).round(2) % 360


class BearingCodec(Codec):
    def read(self, settings, label):
        degrees, *more = as_reals(label)
        if more or not 0 <= degrees < 360:
            raise ValueError("is not a bearing, from 0 up to 360")
        return degrees


CODEC = BearingCodec()
