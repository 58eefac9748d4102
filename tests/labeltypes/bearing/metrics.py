"""Score bearings, beside the plain circular mean."""

import msgspec

from streamctx.labeltypes.base.metrics import OURS, Metrics

from .codec import as_degrees, as_vectors, degrees_apart


class BearingScores(msgspec.Struct):
    n_items: int
    error: float


class BearingMetrics(Metrics):
    columns = (("error", "degrees", ".1f"),)

    def score(self, cases, labels):
        methods = {OURS: [case.posterior.label for case in cases]}
        if labels is not None:
            methods["mean"] = [as_degrees(as_vectors(labels[case.key]).sum()) for case in cases]
        truths = [float(case.truth) for case in cases]
        errors = {method: degrees_apart(found, truths).mean() for method, found in methods.items()}
        return {method: BearingScores(len(cases), float(error)) for method, error in errors.items()}


METRICS = BearingMetrics()
