"""The limits that depend on what is already held: contexts, the classes of each, and memory."""

import threading
import time
from typing import NamedTuple

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.config.service import Settings
from streamctx.core.columns.arrays import Bools
from streamctx.core.events import Events, Kind
from streamctx.core.values import class_key, class_keys
from streamctx.engine import Engine
from streamctx.service.memory_gate import MemoryGate
from streamctx.service.shared_engine import SharedEngine

_RECOUNT_SECONDS = 5.0
_RECOUNT_CONTEXTS_SECONDS = 1.0


class Verdict(NamedTuple):
    """What a gate says of a batch."""

    reasons: dict[int, str]  # for each row that is refused, in order. The others count as admitted.
    lacking_memory: int  # how many of those
    reserved: int  # the memory for the others, which `SharedEngine.note_appended` takes over


class Gate:
    """Finds the events that would pass a limit, before they reach the journal.

    It starts from what the engine holds and adds what it lets through. Of a context held by another instance it
    knows only the latter.
    """

    def __init__(self, settings: Settings, shared: SharedEngine) -> None:
        self._settings = settings
        self._shared = shared
        self._memory = MemoryGate(shared)
        self._declared = shared.engine.settings  # under which it knows what it has let in
        self._lock = threading.Lock()
        self._classes: dict[str, set[str] | None] = {}  # by context that it has let in; `None` where they cannot grow
        self._recounted: dict[str, float] = {}
        self._next_recount_of_contexts = 0.0
        with shared.turn() as engine:
            self._contexts = set(engine.contexts.in_use())  # that count toward the limit

    def judge(self, events: Events, declared: ModelSettings) -> Verdict:
        """Only labels, skips, gold and items take up room. Whatever takes them back is always admitted."""
        has_value = events.label.numbers(lambda value: value is not None).astype(bool)
        answers = (events.kind == Kind.LABEL) | ((events.kind == Kind.GOLD) & has_value)
        adds = answers | (events.kind == Kind.ITEM)
        reasons = self._past_counts(events, adds | (events.kind == Kind.DECLARE), answers, declared)
        adds[list(reasons)] = False
        lacking, reserved = self._memory.admit(events if adds.all() else events.take(adds), declared)
        if lacking:
            rows = np.flatnonzero(adds)[list(lacking)]
            reasons |= zip(rows.tolist(), lacking.values(), strict=True)
            self._forget(set(events.context.take(rows).tolist()))
        return Verdict(dict(sorted(reasons.items())), len(lacking), reserved)

    def _past_counts(self, events: Events, adds: Bools, answers: Bools, declared: ModelSettings) -> dict[int, str]:
        """Refuse what `adds` a context past the limit, and `answers` that add a class past it."""
        context, label = events.context, events.label
        with self._lock:
            if declared is not self._declared:
                for name, _ in declared.declared.items() ^ self._declared.declared.items():
                    self._classes.pop(name, None)
                self._declared = declared
            self._meet([context.values[code] for code in np.unique(context.codes[adds]).tolist()])
            known = context.numbers(self._classes.__contains__).astype(bool)
            limit = self._settings.max_contexts
            reason = f"the context is new, and the limit of {limit:,} contexts (`max_contexts`) is reached"
            refused = dict.fromkeys(np.flatnonzero(adds & ~known).tolist(), reason)

            growing = context.numbers(lambda name: self._classes.get(name) is not None).astype(bool)
            rows = np.flatnonzero(growing & answers)
            pairs = context.codes[rows].astype(np.int64) * len(label.values) + label.codes[rows]
            distinct, first = np.unique(pairs, return_index=True)
            keys = {code: class_keys(label.values[code]) for code in np.unique(label.codes[rows]).tolist()}
            over = []
            for pair in distinct[np.argsort(first)].tolist():
                place, code = divmod(pair, len(label.values))
                if not all(self._admit(context.values[place], key) for key in keys[code]):
                    over.append(pair)
        if over:
            limit = self._settings.max_classes
            reason = f"the class is new, and its context has reached the limit of {limit:,} classes (`max_classes`)"
            refused |= dict.fromkeys(rows[np.isin(pairs, over)].tolist(), reason)
        return refused

    def _forget(self, contexts: set[str]) -> None:
        """Take back the admission of labels that were then refused for memory."""
        with self._lock, self._shared.turn() as engine:
            for context in contexts:
                self._classes.pop(context, None)
                if not engine.contexts.is_in_use(context):
                    self._contexts.discard(context)

    def _meet(self, contexts: list[str]) -> None:
        if not (unmet := [context for context in dict.fromkeys(contexts) if context not in self._classes]):
            return
        limit = self._settings.max_contexts
        with self._shared.turn() as engine:
            if len(self._contexts) + len(unmet) > limit:
                self._recount_contexts(engine, keep=contexts)
            for context in unmet:
                if len(self._contexts) < limit or context in self._contexts or engine.contexts.is_in_use(context):
                    self._contexts.add(context)
                    is_open = self._declared.for_context(context).has_open_classes
                    self._classes[context] = (
                        set(map(class_key, engine.contexts.class_names(context))) if is_open else None
                    )

    def _recount_contexts(self, engine: Engine, keep: list[str]) -> None:
        """Forget the contexts whose labels have all been taken back. Those that the engine has yet to see stay."""
        if time.monotonic() < self._next_recount_of_contexts:
            return
        self._next_recount_of_contexts = time.monotonic() + _RECOUNT_CONTEXTS_SECONDS
        for context in filter(engine.contexts.has, self._contexts.difference(engine.contexts.in_use(), keep)):
            self._contexts.remove(context)
            self._classes.pop(context, None)
            self._recounted.pop(context, None)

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
            if engine.contexts.has(context):
                classes.intersection_update(map(class_key, engine.contexts.class_names(context)))
        return len(classes) < self._settings.max_classes
