"""After an engine has failed, find a context that makes a new engine fail by itself."""

import logging

from streamctx.core.columns.arrays import Ints
from streamctx.engine.core import Engine
from streamctx.engine.fit.fit import Fit
from streamctx.store.as_events import label_events

log = logging.getLogger(__name__)

_TRIAL_SWEEPS = 100
_TRIAL_MESSAGES = 20_000  # at once


def find_faulty_context(failed: Engine) -> str | None:
    """Halve a failed engine's contexts until one is left that fails alone. The engine is of no use afterwards."""
    fit = failed.fit
    fit.banks.clear()  # to make room for the trials
    suspects = (fit.contexts.standing * ~fit.set_aside.marked).nonzero()[0]
    if not len(suspects) or not _fails_with(fit, suspects):
        return None
    while len(suspects) > 1:
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        suspects = first if _fails_with(fit, first) else second
    return fit.graph.contexts.names.at(suspects)[0] if _fails_with(fit, suspects) else None


def _fails_with(fit: Fit, contexts: Ints) -> bool:
    """Tell whether a new engine fails at what the daemon would ask of it, given the labels of some contexts."""
    rows = fit.labels.of_item.members(fit.items_in(contexts))
    engine = Engine(fit.settings)
    try:
        engine.apply(label_events(fit.labels, rows[fit.labels.stands[rows]]))
        for _ in range(_TRIAL_SWEEPS):
            engine.sweep()
        while engine.publisher.publish(_TRIAL_MESSAGES).updates or engine.cards.changed(_TRIAL_MESSAGES, [0]):
            pass
        engine.exchange.export(0)
    except Exception:
        log.debug("a trial of %d contexts has failed", len(contexts), exc_info=True)
        return True
    return False
