"""Whether to keep paying for an item: open, settled or escalated."""

from typing import get_args

import numpy as np

from streamctx.arrays import Floats, Ints, get
from streamctx.config.model import ContextSettings
from streamctx.messages import Status
from streamctx.model.real import Real
from streamctx.state.bank import Bank
from streamctx.state.fit import Fit
from streamctx.state.tables import Table, column

STATUSES: tuple[Status, ...] = get_args(Status)
OPEN, SETTLED, ESCALATED = range(3)

_FEWEST = 2
_MOST = 20
_CONFIDENCE = 0.84
_SLACK = 1.25  # a settled item reopens when its doubt, or its standard deviation, is this many times the limit


def confidence(bank: Bank, items: Ints) -> Floats:
    """Return the probability of categorical items' labels. A class not yet seen is never the label."""
    belief = get(bank.items.belief, bank.places.items.slot[items])
    several = bank.places.contexts.classes[bank.graph.items.context[items]] > 1
    probability: Floats = np.where(several, belief.max(axis=0), belief[0])
    return probability


def stddev(bank: Bank, items: Ints) -> Floats:
    """Return the largest standard deviation of each real-valued item."""
    largest: Floats = get(bank.items.belief[bank.model.sizes.width :], bank.places.items.slot[items]).max(axis=0)
    return largest


def doubt(bank: Bank, items: Ints) -> Floats:
    """Rank items from 0, certain, toward 1. A real value's doubt is its spread against a usual label's noise."""
    if not isinstance(bank.model, Real):
        return 1 - confidence(bank, items)
    contexts = bank.context_inputs(bank.places.contexts.slot[bank.graph.items.context[items]])
    spread = stddev(bank, items)
    share: Floats = spread / np.maximum(spread + np.sqrt(bank.model.noise(contexts).max(axis=0)), 1e-300)
    return share


class Rules(Table):
    """Each context's decision rule."""

    def __init__(self, fit: Fit) -> None:
        """Start empty; rows are read from the settings as contexts appear."""
        self.fewest = column(float)
        self.most = column(float)
        self.limit = column(float)  # on 1 - confidence, or on the standard deviation
        self.by_class = column(bool)
        self._fit = fit

    def decide(self, bank: Bank, items: Ints, former: Ints) -> Ints:
        """Return the items' statuses, given their former ones."""
        self._read_new_contexts()
        contexts, places = bank.graph.items.context[items], bank.places.items
        limit = self.limit[contexts]
        if bank.model.form == "real":
            unsure = stddev(bank, items)
        else:
            unsure = 1 - confidence(bank, items) - 1e-12  # four votes in five reach 0.8
            if len(special := np.flatnonzero(self.by_class[contexts])):
                keys = list(zip(contexts[special].tolist(), places.top[items[special]].tolist(), strict=True))
                limits = {key: self._class_limit(bank, *key) for key in set(keys)}
                limit[special] = list(map(limits.__getitem__, keys))
        sources = places.sources[items]
        sure = (unsure <= np.where(former == SETTLED, _SLACK * limit, limit)) & (sources >= self.fewest[contexts])
        return np.where(
            sure | (places.gold[items] > 0), SETTLED, np.where(sources >= self.most[contexts], ESCALATED, OPEN)
        )

    def _read_new_contexts(self) -> None:
        first, settings = self.size, self._fit.graph.settings
        self.reach(len(settings))
        for row in range(first, len(settings)):
            self.fewest[row], self.most[row], self.limit[row] = _rule(settings[row])
            self.by_class[row] = bool(settings[row].class_confidence)

    def _class_limit(self, bank: Bank, context: int, top: int) -> float:
        layout, settings = self._fit.labels.answers.layout(context), self._fit.graph.settings[context]
        name = layout.names[min(top, len(layout.names) - 1)] if bank.dense else layout.name_of_tag[top]
        needed = settings.confidence_of(name)
        return float(self.limit[context]) if needed is None else 1 - needed


def _rule(settings: ContextSettings) -> tuple[float, float, float]:
    can_settle = not settings.real or settings.stddev is not None
    most = settings.max_annotators or (max(_MOST, settings.min_annotators or 0) if can_settle else np.inf)
    limit = (settings.stddev or -1.0) if settings.real else 1 - (settings.confidence or _CONFIDENCE)
    return settings.min_annotators or min(_FEWEST, most), most, limit
