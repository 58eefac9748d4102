"""Enforce the limits that depend on what is already held: contexts, and the classes of each."""

import threading
import time

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.columns.arrays import Bools
from streamctx.core.columns.grouping import first_places, unique_pairs
from streamctx.core.events import Events, Kind
from streamctx.core.values import class_key, class_keys
from streamctx.service.shared_engine import SharedEngine

_RECOUNT_SECONDS = 5.0
_RECOUNT_CONTEXTS_SECONDS = 1.0
_CATCH_UP_SECONDS = 5.0


class Gate:
    """Finds the events that would pass a limit, before they reach the journal.

    It counts what the engine holds and what it has admitted. Of a context held by another instance, it knows only what
    it has admitted.
    """

    def __init__(self, settings: Settings, shared: SharedEngine) -> None:
        self._settings = settings
        self._shared = shared
        self._lock = threading.Lock()
        self._next_recount_of_contexts = 0.0
        self._start_again()

    def _start_again(self) -> None:
        """Forget what has been admitted, which an erasure or a change of partitions has made void."""
        self._as_of = self._shared.erased_until, self._shared.served
        self._classes: dict[str, set[str] | None] = {}  # by admitted context; `None` where they cannot grow
        self._declared: dict[str, bytes | None] = {}  # the declaration under which each of `_classes` was gathered
        self._recounted: dict[str, float] = {}
        with self._shared.locked() as engine:
            self._contexts = set(engine.contexts.in_use())  # that count toward the limit

    def refusals(self, events: Events, declared: ModelSettings) -> dict[int, str]:
        """Return why rows of a batch are refused. Only labels, skips, gold, items and declarations can be."""
        has_value = events.label.mask(lambda value: value is not None)
        answers = (events.kind == Kind.LABEL) | ((events.kind == Kind.GOLD) & has_value)
        adds = answers | (events.kind == Kind.ITEM) | (events.kind == Kind.DECLARE)
        return self._over_limits(events, adds, answers, declared)

    def _over_limits(self, events: Events, adds: Bools, answers: Bools, declared: ModelSettings) -> dict[int, str]:
        """Return reasons for the rows of `adds` that pass `max_contexts`, and of `answers` that pass `max_classes`."""
        context, label = events.context, events.label
        with self._lock:
            if self._as_of != (self._shared.erased_until, self._shared.served):
                self._start_again()
            for name in context.values if declared.declared else ():
                if declared.declared.get(name) != self._declared.get(name):
                    self._classes.pop(name, None)
            self._admit_contexts([context.values[code] for code in np.unique(context.codes[adds]).tolist()], declared)
            known = context.mask(self._classes.__contains__)
            limit = self._settings.max_contexts
            reason = f"the context is new, and the limit of {limit:,} contexts (`max_contexts`) is reached"
            refused = dict.fromkeys(np.flatnonzero(adds & ~known).tolist(), reason)

            growing = context.mask(lambda name: self._classes.get(name) is not None)
            rows = np.flatnonzero(growing & answers)
            contexts, codes, spelling = unique_pairs(context.codes[rows], label.codes[rows])
            keys = {code: class_keys(label.values[code]) for code in np.unique(codes).tolist()}
            over = [
                at
                for at in first_places(spelling, len(codes)).argsort().tolist()
                if not all(self._admit_class(context.values[contexts[at]], key) for key in keys[codes[at]])
            ]
        if over:
            limit = self._settings.max_classes
            reason = f"the class is new, and its context has reached the limit of {limit:,} classes (`max_classes`)"
            refused |= dict.fromkeys(rows[np.isin(spelling, over)].tolist(), reason)
        return refused

    def _admit_contexts(self, contexts: list[str], declared: ModelSettings) -> None:
        if not (new := [context for context in dict.fromkeys(contexts) if context not in self._classes]):
            return
        limit = self._settings.max_contexts
        if len(self._contexts) + len(new) > limit:
            self._recount_contexts(keep=contexts)
        with self._shared.locked() as engine:
            for context in new:
                if len(self._contexts) < limit or context in self._contexts or engine.contexts.is_in_use(context):
                    self._contexts.add(context)
                    self._declared[context] = declared.declared.get(context)
                    is_open = declared.for_context(context).has_open_classes
                    names = engine.contexts.class_names(context)
                    self._classes[context] = set(map(class_key, names)) if is_open else None

    def _recount_contexts(self, keep: list[str]) -> None:
        """Forget the contexts whose labels have all been taken back. Those that the engine has yet to see stay."""
        if time.monotonic() < self._next_recount_of_contexts:
            return
        self._next_recount_of_contexts = time.monotonic() + _RECOUNT_CONTEXTS_SECONDS
        self._shared.await_room(0, _CATCH_UP_SECONDS)  # a context's first label may still be on its way
        with self._shared.locked() as engine:
            unused = list(filter(engine.contexts.has, self._contexts.difference(engine.contexts.in_use(), keep)))
        for context in unused:
            self._contexts.remove(context)
            self._classes.pop(context, None)
            self._declared.pop(context, None)
            self._recounted.pop(context, None)

    def _admit_class(self, context: str, key: str) -> bool:
        classes = self._classes[context]
        assert classes is not None
        is_full = len(classes) >= self._settings.max_classes
        if key not in classes and is_full and not self._recount_classes(context, classes):
            return False
        classes.add(key)
        return True

    def _recount_classes(self, context: str, classes: set[str]) -> bool:
        """Forget the classes whose labels have all been retracted, and tell whether that made room.

        The first refusal only starts the clock, since the engine may not have the last admitted labels yet.
        """
        now = time.monotonic()
        if now - self._recounted.setdefault(context, now) < _RECOUNT_SECONDS:
            return False
        self._recounted[context] = now
        with self._shared.locked() as engine:
            if engine.contexts.has(context):
                classes.intersection_update(map(class_key, engine.contexts.class_names(context)))
        return len(classes) < self._settings.max_classes
