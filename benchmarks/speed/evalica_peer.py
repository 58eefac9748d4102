"""The fastest peer on comparisons: evalica's plain Bradley-Terry, from file to file.

Run as `python -m benchmarks.speed.evalica_peer LABELS OUTPUT`. It prints the CPU seconds of the fit alone.
"""

import sys
import time

import evalica
import numpy as np
import pandas as pd

_WINNERS = np.array([evalica.Winner.X, evalica.Winner.Y, evalica.Winner.Draw], object)
_WARM_UP_ROWS = 100


def _scores(frame: pd.DataFrame) -> pd.Series:
    """Name the winners, and fit. The sides go as arrays, since series would take three times as long."""
    left, right, label = frame["left"], frame["right"], frame["label"]
    winners = _WINNERS[np.select([label == left, label == right], [0, 1], 2)].tolist()
    scores: pd.Series = evalica.bradley_terry(left.to_numpy(), right.to_numpy(), winners).scores
    return scores


def main(labels: str, output: str) -> None:
    """Comparisons must be of one context."""
    frame = pd.read_csv(labels)
    _scores(frame.head(_WARM_UP_ROWS))  # which imports what the fit needs
    began = time.process_time()
    scores = _scores(frame)
    print(time.process_time() - began)
    scores.to_csv(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
