"""The peer of `aggregate`: read with pandas, fit Crowd-Kit's Dawid-Skene, write the probabilities.

Run as `python -m benchmarks.speed.crowdkit_peer LABELS OUTPUT`. It prints the CPU seconds of the fit alone.
"""

import sys
import time

import pandas as pd
from crowdkit.aggregation import DawidSkene


def main(labels: str, output: str) -> None:
    """Simulated items have names that are unique across contexts, so the contexts can be left out."""
    frame = pd.read_csv(labels, usecols=["item", "annotator", "label"])
    frame = frame.rename(columns={"item": "task", "annotator": "worker"})
    began = time.process_time()
    probabilities = DawidSkene().fit_predict_proba(frame)
    print(time.process_time() - began)
    probabilities.to_csv(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
