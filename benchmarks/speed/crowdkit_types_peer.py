"""The peer of `aggregate` on comparisons and text: Crowd-Kit's `NoisyBradleyTerry` or `ROVER`, from file to file.

Run as `python -m benchmarks.speed.crowdkit_types_peer TYPE LABELS OUTPUT`. It prints the CPU seconds of the fit alone.
"""

import sys
import time

import pandas as pd
from crowdkit.aggregation import ROVER, NoisyBradleyTerry


def main(kind: str, labels: str, output: str) -> None:
    """Ties are left out, since Crowd-Kit has none. Comparisons must be of one context."""
    frame = pd.read_csv(labels).rename(columns={"item": "task", "annotator": "worker"})
    if kind == "pairwise":
        method, frame = NoisyBradleyTerry(), frame[frame["label"] != "tie"]
    else:
        method, frame = ROVER(str.split, " ".join), frame.rename(columns={"label": "text"})
    began = time.process_time()
    results = method.fit_predict(frame)
    print(time.process_time() - began)
    results.to_csv(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
