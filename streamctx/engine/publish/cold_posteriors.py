"""Find the posteriors of cold items, as they were when those left memory."""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from streamctx.core.columns.arrays import Array, Bools
from streamctx.core.descriptions import Tags
from streamctx.core.messages import Posterior
from streamctx.engine.clock import Clock
from streamctx.engine.cold import search
from streamctx.engine.cold.search import Found
from streamctx.engine.fit.fit import Fit
from streamctx.engine.status.publication_table import PublicationTable
from streamctx.store.archive import Archive, Stored
from streamctx.store.catalogue import Entry
from streamctx.store.cold import MESSAGES, RESULTS, WITH_POSTERIOR, Holds, Mark
from streamctx.store.descriptions import Described

_DECODE = msgspec.json.Decoder(Posterior).decode


@dataclass(frozen=True)
class Wanted:
    """Conditions on posteriors. A question's `context` stands for its options too."""

    context: str | None = None
    status: str | None = None
    flag: str | None = None
    search: str | None = None
    closed: bool | None = None
    tags: Tags | None = None

    @property
    def marks(self) -> list[int]:
        """Sets of marks, of each of which a wanted item has one."""
        names = (name.upper() for name in (self.status, self.flag) if name is not None)
        of_tags = [Mark.DESCRIBED] if self.tags else []
        return [WITH_POSTERIOR, *of_tags, *(Mark.__members__.get(name, 0) for name in names)]


class ColdPosteriors:
    """Searches the archive in each order in which posteriors can be listed."""

    def __init__(self, fit: Fit, table: PublicationTable, archive: Archive, clock: Clock) -> None:
        self._fit, self._table, self._archive, self._clock = fit, table, archive, clock

    def by_serial(self, wanted: Wanted, start: int, limit: int) -> Found:
        """Return the first wanted items from a serial on."""
        return search.by_serial(self._archive, self._entries(wanted), start, limit, self._test(wanted))

    def by_score(self, wanted: Wanted, limit: int) -> Found:
        """Return the wanted items that have the highest scores. A rank is minus a score."""
        are_wanted = self._test(wanted)

        def ranks(stored: Stored) -> Array:
            return np.where(are_wanted(stored), -stored.bundle[RESULTS].numbers("score", float), np.nan)

        return search.first(self._archive, self._entries(wanted), limit, ranks, lambda entry: -entry.score)

    def by_doubt(self, wanted: Wanted, start: tuple[float, int] | None, limit: int) -> Found:
        """Return the least certain wanted items, from a doubt and a serial on. A rank is minus a doubt."""
        are_wanted = self._test(wanted)

        def ranks(stored: Stored) -> Array:
            doubt, serial = stored.bundle[RESULTS].numbers("doubt", float), stored.bundle.nodes.numbers("serial")
            return np.where(are_wanted(stored) & is_from(start, doubt, serial), -doubt, np.nan)

        return search.first(self._archive, self._entries(wanted), limit, ranks, lambda entry: -entry.doubt)

    def _entries(self, wanted: Wanted) -> list[Entry]:
        if not self._archive:
            return []
        contexts = None if wanted.context is None else self._fit.settings.with_options(wanted.context)
        entries = self._archive.in_contexts(Holds.ITEMS, contexts)
        for marks in wanted.marks:
            entries = [entry for entry in entries if entry.marks & marks]
        return entries

    def _test(self, wanted: Wanted) -> Callable[[Stored], Bools]:
        fit, all_marks = self._fit, wanted.marks
        contexts = None if wanted.context is None else set(fit.settings.with_options(wanted.context))

        def is_listed(context: str) -> bool:
            is_set_aside = fit.set_aside.marked[fit.graph.contexts.number_of(context)]
            return not is_set_aside and wanted.closed in (None, fit.settings.is_closed(context))

        def are_wanted(stored: Stored) -> Bools:
            passes = search.in_contexts(stored, contexts) & stored.bundle.context.mask(is_listed)
            for marks in all_marks:
                passes &= stored.marked(marks)
            if wanted.tags:
                passes &= Described.of(stored.bundle).have_tags(wanted.tags)
            return passes if wanted.search is None else passes & search.match_search(stored, wanted.search)

        return are_wanted

    def of(self, found: Found) -> list[Posterior]:
        """Return the posteriors of the items that a search found, in order."""
        posteriors: dict[int, Posterior] = {}
        time = self._clock.iso()
        for stored, places, nodes in found.by_bundle(self._archive):
            bundle, least_revision = stored.bundle, self._table.least_revisions[stored.entry.partition]
            columns = bundle[MESSAGES].take(nodes)["message"], bundle.context.take(nodes), bundle.name.take(nodes)
            for place, message, context, item in zip(
                places.tolist(), *(each.tolist() for each in columns), strict=True
            ):
                posteriors[place] = posterior = _DECODE(message)
                posterior.context, posterior.item, posterior.time = context, item, time
                posterior.revision = max(posterior.revision, least_revision)
        return [posteriors[place] for place in range(len(posteriors))]


def is_from(start: tuple[float, int] | None, doubt: Array, serial: Array) -> Bools:
    """Tell which items come at or after a doubt and a serial, when the least certain come first."""
    if start is None:
        return np.ones(len(doubt), bool)
    is_later: Bools = (doubt < start[0]) | ((doubt == start[0]) & (serial >= start[1]))
    return is_later
