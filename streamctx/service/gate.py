"""The limits that depend on what is already held: contexts, and the classes of each."""

import threading
import time

import numpy as np

from streamctx.config.service import Settings
from streamctx.events import Events, Kind
from streamctx.service.shared_engine import SharedEngine
from streamctx.values import Value, class_key, is_blank, spelling

_RECOUNT_SECONDS = 5.0


class Gate:
    """Finds the events that would pass a limit, before they reach the journal.

    It starts from what the engine holds and adds what it lets through. Of a context held by another instance it
    knows only the latter.
    """

    def __init__(self, settings: Settings, shared: SharedEngine) -> None:
        self._settings, self._shared = settings, shared
        self._lock = threading.Lock()
        self._classes: dict[str, set[str] | None] = {"": None}  # by context; `None` where they cannot grow
        self._recounted: dict[str, float] = {}
        with shared.turn() as engine:
            self._contexts = engine.context_count

    def refusals(self, events: Events) -> dict[int, str]:
        """Return the reason for each row that is refused, in order. The others count as admitted."""
        context, label = events.context, events.label
        with self._lock:
            self._meet([context.values[code] for code in np.unique(context.codes).tolist()])
            known = context.numbers(self._classes.__contains__).astype(bool)
            limit = self._settings.max_contexts
            reason = f"the context is new, and the limit of {limit:,} contexts (`max_contexts`) is reached"
            refused = dict.fromkeys(np.flatnonzero(~known).tolist(), reason)

            growing = context.numbers(lambda name: self._classes.get(name) is not None).astype(bool)
            rows = np.flatnonzero(growing & ((events.kind == Kind.LABEL) | (events.kind == Kind.GOLD)))
            pairs = context.codes[rows].astype(np.int64) * len(label.values) + label.codes[rows]
            distinct, first = np.unique(pairs, return_index=True)
            keys = {code: _key(label.values[code]) for code in np.unique(label.codes[rows]).tolist()}
            over = []
            for pair in distinct[np.argsort(first)].tolist():
                place, code = divmod(pair, len(label.values))
                if (key := keys[code]) is not None and not self._admit(context.values[place], key):
                    over.append(pair)
        if over:
            limit = self._settings.max_classes
            reason = f"the class is new, and its context has reached the limit of {limit:,} classes (`max_classes`)"
            refused |= dict.fromkeys(rows[np.isin(pairs, over)].tolist(), reason)
        return dict(sorted(refused.items()))

    def _meet(self, contexts: list[str]) -> None:
        if not (unmet := [context for context in dict.fromkeys(contexts) if context not in self._classes]):
            return
        with self._shared.turn() as engine:
            for context in unmet:
                if not (present := engine.has_context(context)):
                    if self._contexts >= self._settings.max_contexts:
                        continue
                    self._contexts += 1
                declared = self._settings.for_context(context)
                if declared.real or declared.class_names:
                    self._classes[context] = None
                else:
                    self._classes[context] = set(map(class_key, engine.class_names(context) if present else ()))

    def _admit(self, context: str, key: str) -> bool:
        classes = self._classes[context]
        assert classes is not None
        if key not in classes and len(classes) >= self._settings.max_classes and not self._recount(context, classes):
            return False
        classes.add(key)
        return True

    def _recount(self, context: str, classes: set[str]) -> bool:
        """Forget the classes whose labels have all been retracted, and tell whether that made room.

        The first refusal only starts the clock, since the engine may not have the last admitted labels yet.
        """
        now = time.monotonic()
        if now - self._recounted.setdefault(context, now) < _RECOUNT_SECONDS:
            return False
        self._recounted[context] = now
        with self._shared.turn() as engine:
            if engine.has_context(context):
                classes.intersection_update(map(class_key, engine.class_names(context)))
        return len(classes) < self._settings.max_classes


def _key(label: Value) -> str | None:
    return None if label is None or isinstance(label, tuple) or is_blank(label) else class_key(spelling(label))
