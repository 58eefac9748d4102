"""A daemon inside the test's own process, without HTTP."""

import itertools
import json
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from prometheus_client import generate_latest

from streamctx.backends.errors import UnavailableError
from streamctx.config.service import Settings
from streamctx.core.messages import Label, Posterior, Rejection
from streamctx.engine import Engine
from streamctx.ingest.decode import Decoder
from streamctx.service.daemon import Daemon
from tests.support import wait_until
from tests.support.cold import listed, paged
from tests.support.daemons import Samples, is_settled, samples

_numbers = itertools.count(1)


def _standing(engine: Engine) -> list[Any]:
    if not engine.archive:
        return engine.standing()
    labels = map(json.loads, listed(engine, 10**7))
    return [(each["context"], each["item"], each["annotator"], each["label"]) for each in labels]


class Running(Daemon):
    """A started daemon, with shorthands. `name` stands for its URL, and nothing listens there."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(Settings(**settings))
        self.name = f"instance-{next(_numbers)}"
        self.start(self.name)

    def await_ready(self) -> Self:
        wait_until(lambda: self.ready or self.failure, "the daemon to be ready", timeout=60)
        if self.failure:
            raise self.failure
        return self

    def await_failure(self) -> str:
        return str(wait_until(lambda: self.failure, "the daemon to fail", timeout=60))

    def await_settled(self, labels: int | None = None) -> Self:
        """Wait until all is published, and this many labels stand."""

        def settled() -> bool:
            if self.failure:
                raise self.failure
            try:
                self.read(lambda engine: None)  # the lag in the metrics may predate the last write
            except UnavailableError:
                return False
            metrics = self.metrics()
            return is_settled(metrics) and labels in (None, metrics["labels"])

        wait_until(settled, "the daemon to settle", timeout=90)
        return self

    def post(self, messages: Iterable[Label | Mapping[str, Any]]) -> list[Rejection]:
        """Submit messages as one request, and return all that were refused."""
        decoder = Decoder(self.settings)
        decoder.add_messages(messages, source="http", received=time.time_ns() // 1000, offset=next(_numbers))
        events, rejections = decoder.take()
        return [*rejections, *self.submit(events, rejections)]

    def metrics(self) -> Samples:
        return samples(generate_latest(self.registry).decode())

    def table(self) -> set[tuple[Any, ...]]:
        """Return the labels that stand."""
        rows = self.read(_standing)
        return {(*key, label if isinstance(label, str) else tuple(np.ravel(label).tolist())) for *key, label in rows}

    def posteriors(self) -> dict[tuple[str, str], Posterior]:
        page = self.read(lambda engine: paged(engine, 10**7))
        return {(posterior.context, posterior.item): posterior for posterior in page}
