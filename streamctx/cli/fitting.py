"""Fit files that have been read, showing progress."""

from collections.abc import Iterable, Iterator

from streamctx.config.model import ModelSettings
from streamctx.core.events import Events
from streamctx.core.progress import Progress
from streamctx.engine import Engine
from streamctx.files.label_file import LabelFile
from streamctx.ingest.options import spread

_BATCH = 250_000


def fit(inputs: list[LabelFile], settings: ModelSettings, stream: int | None = None) -> Engine:
    """Return a converged engine that holds the files' events. With `stream`, sweep after each so many events."""
    engine, total = Engine(settings), sum(file.n_events for file in inputs)
    batches = (spread(events, file.questions.settings)[0] for file in inputs for events in file.events())
    with Progress() as progress:
        if stream:
            for batch in progress.counting("adding labels", _resized(batches, stream), total):
                engine.apply(batch)
                engine.sweep()
        else:
            engine.apply_all(progress.counting("adding labels", _joined(batches), total))
        engine.converge(progress.converging(settings.tolerance))
    return engine


def _joined(batches: Iterable[Events]) -> Iterator[Events]:
    held: list[Events] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= _BATCH:
            yield Events.concat(held)
            held = []
    if held:
        yield Events.concat(held)


def _resized(batches: Iterable[Events], size: int) -> Iterator[Events]:
    rest = Events.empty()
    for batch in batches:
        rest = Events.concat([rest, batch])
        whole = len(rest) - len(rest) % size
        yield from (rest.take(slice(start, start + size)) for start in range(0, whole, size))
        rest = rest.take(slice(whole, None)) if whole else rest
    if len(rest):
        yield rest
