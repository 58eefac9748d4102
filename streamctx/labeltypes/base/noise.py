"""Random numbers that are a function of their arguments, so that they do not depend on what else is drawn."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]


class Noise:
    """Draws one number for each combination of two whole numbers and a stream."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._salt = rng.integers(2**63, dtype=np.uint64)

    def uniform(self, first: Indices, second: Indices, stream: int | Indices) -> Floats:
        """Return numbers in (0, 1) that depend only on the arguments and the seed, by SplitMix64's mixer."""
        state = np.asarray(self._salt)
        for part in (first, second, stream):
            state = (state + np.asarray(part).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            state ^= state >> np.uint64(31)
        return ((state >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52

    def normal(self, first: Indices, second: Indices, stream: int | Indices) -> Floats:
        """Return standard normal numbers likewise, by Box and Muller. Uses `stream` and the next."""
        radius = np.sqrt(-2 * np.log(self.uniform(first, second, stream)))
        return radius * np.cos(2 * np.pi * self.uniform(first, second, stream + 1))  # type: ignore[no-any-return]
