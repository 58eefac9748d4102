"""Other aggregators' scores on the same files, as recorded in the data directory."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from benchmarks.cases import DataError, read_rows
from streamctx.labeltypes.categorical.metrics import ClassScores

_TITLES = {"crowdkit-ds": "DS", "crowdkit-ds-per-context": "DS by context", "bwa": "BWA", "ebcc": "EBCC"}


class Figures(NamedTuple):
    """A method's scores on one categorical case."""

    accuracy: float
    log_loss: float
    ece: float

    @classmethod
    def of(cls, scores: ClassScores) -> "Figures":
        """Keep the three figures that are recorded of the peers."""
        return cls(scores.accuracy, scores.log_loss, scores.ece)


def read_peers(data: Path, group: str, cases: list[str]) -> dict[str, list[Figures]]:
    """Return the scores, case by case, of the peers that peers.csv has for all these cases. The file is optional.

    Its rows for the vote are passed over, since that is measured afresh.
    """
    if not (path := data / "peers.csv").exists():
        return {}
    found: dict[str, dict[str, Figures]] = defaultdict(dict)
    for row in read_rows(path, "group", "case", "method", *Figures._fields):
        if row["group"] == group and row["method"] != "vote":
            try:
                found[row["method"]][row["case"]] = Figures(*(float(row[name]) for name in Figures._fields))
            except (TypeError, ValueError):
                raise DataError(f"{path}: a score of {row['method']} on {row['case']} is not a number") from None
    return {
        _TITLES.get(method, method): [scores[case] for case in cases]
        for method, scores in found.items()
        if scores.keys() >= set(cases)
    }
