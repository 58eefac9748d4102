"""The constants of the model of text.

Each says what it means, what raising it does, and where its value comes from: the public [data] sets, on which the
model was chosen, or [judgement]. No benchmark varies them one by one.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class TextConstants:
    """The vote on words, and the limits on an alignment."""

    # n labels count as n / (1 + temper (n − 1)), since annotators mishear alike. Higher lowers confidence. [data]
    temper: float = 0.2
    # Weights this close are tied, and the more central text wins. Higher depends less on the fit. [judgement]
    tie: float = 0.005
    # The commonest of an item's distinct texts that vote, at most 127. Higher costs time by its square. [judgement]
    most_texts: int = 32
    # Fewer vote if they could have more characters than this in all. Higher costs time and memory. [judgement]
    most_characters: int = 100_000


TEXT = TextConstants()
