"""Work out what each column holds in a table that has several columns of labels. Files and data frames share this."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamctx.core.fields import listed, shown
from streamctx.core.values import is_blank
from streamctx.files.errors import MissingColumnError
from streamctx.files.layouts import counts, rater_rows, raters, tags, unmarked
from streamctx.files.layouts.columns import Naming, item_rank, names_things, words
from streamctx.files.layouts.raters import Cells, Rater
from streamctx.files.options import ReadOptions

_FILE = re.compile(r"(?i)\.(jpe?g|png|gif|wav|mp[34]|txt|pdf)$")
_QUESTION = re.compile(  # a column's words, where they ask about an item
    r"^(is|has|does|contains) |\b(fluen|accura|relevan|coheren|consisten|adequa|grammat|factual|faithful|natural)"
    r"|\b(helpful|harm(ful|less)|toxic|safe(ty)?\b|quality|clarity|sentiment|overall)"
)


class WideColumns(NamedTuple):
    """The columns of labels, and the `places` of any item or annotator, context, time and tags."""

    raters: list[Rater]
    places: dict[str, int]
    are_named: bool = False  # whether the user or their own names say that they are raters'

    @classmethod
    def find(cls, header: list[str], rows: Sequence[Sequence[str]], options: ReadOptions) -> "WideColumns | None":
        """Find the columns from a table's first rows, or return `None` unless a flag or its marks show its layout."""
        cells, is_told, naming = raters.by_column(header, rows), options.has_label_columns, Naming(options.columns)
        if options.rater_rows or (not is_told and header and rater_rows.are_marked(header, cells)):
            return cls(*rater_rows.find(header, cells, options)).checked(header)
        places = naming.locate(header, ("context", "time", *(["item"] if "item" in naming.named else [])))
        places |= tags.places(header, options)
        named = [] if options.counts or options.questions else _by_names(header, cells, places, options)
        could_be_long = naming.has("annotator", header) or naming.has("label", header) or options.annotator
        found = named or (_by_cells(header, cells, places, options) if is_told or not could_be_long else [])
        if not (found or is_told):
            return None
        naming.check_named(places, header)
        free = cls(found, places).others(cells)
        if "item" not in naming.named and (item := _item(header, cells, free, places.get("context"))) is not None:
            places["item"] = item
        columns = cls(found, places, are_named=bool(named))
        return columns.checked(header) if is_told or _are_raters(header, cells, columns, options) else None

    @property
    def places_of_names(self) -> list[int]:
        """The column that names each rater row by row, in a table that has such columns."""
        return [rater.annotator for rater in self.raters if isinstance(rater.annotator, int)]

    def others(self, cells: Cells) -> list[int]:
        """Return the filled columns that are not read."""
        taken = {*self.places.values(), *(part for rater in self.raters for part in (rater.place, rater.annotator))}
        return [place for place, column in enumerate(cells) if place not in taken and any(column)]

    def checked(self, header: list[str]) -> "WideColumns":
        """Return the columns, or raise `ValueError` unless there are some and each has a name of its own."""
        if not self.raters:
            raise MissingColumnError(f"cannot tell the columns of labels among {listed(header)}; see --label-columns")
        seen = set()
        for place, annotator, context, item in self.raters:
            if annotator == "" and not item:
                raise ValueError(f"column {place + 1} looks like one of labels but has no name; give it one")
            if (annotator, context, item) in seen:
                raise ValueError(f"two columns of labels are called {shown(header[place])}; rename one")
            seen.add((annotator, context, item))
        return self


def _by_names(header: Sequence[str], cells: Cells, places: dict[str, int], options: ReadOptions) -> list[Rater]:
    if options.rater_columns:
        named = raters.by_patterns(header, options.rater_columns, "--rater-columns")
        return [Rater(place, header[place]) for place in named if place not in places.values()]
    naming = Naming(options.columns)
    found = raters.by_names(header, cells)
    names_people = any(isinstance(rater.annotator, int) for rater in found)
    if names_people or options.is_wide or not (naming.has("annotator", header) or options.annotator):
        return found
    by_role = any(raters.has_role(header[rater.place]) for rater in found)
    return found if by_role and naming.score(header) < 1 else []


def _by_cells(header: list[str], cells: Cells, places: dict[str, int], options: ReadOptions) -> list[Rater]:
    """Return the columns of labels by their cells, or as the user chose them."""
    if Naming(options.columns).has("annotator", header) and options.is_wide:
        raise ValueError(f"--wide is for a table with a column for each rater, but {listed(header)} has a row for each")
    free = [p for p, name in enumerate(header) if p not in places.values() and item_rank(name) is None and (name or p)]
    if options.label_columns:
        found = raters.by_patterns(header, options.label_columns, "--label-columns")
    elif options.counts:
        found = counts.columns(header, cells, free)
    else:
        possible = raters.with_answers(header, cells, [p for p in free if p or not names_things(header[p])])
        alike = raters.alike(cells, possible)
        yet_to_start = [p for p in possible if alike and header[p] and all(map(is_blank, set(cells[p])))]
        on_own_scale = [p for p in possible if options.questions and p and header[p] and not names_things(header[p])]
        found = sorted({*alike, *yet_to_start, *on_own_scale})
    return [Rater(place, header[place], header[place] if options.questions else None) for place in found]


def _are_raters(header: list[str], cells: Cells, columns: WideColumns, options: ReadOptions) -> bool:
    """Tell whether a table's marks show that its rows are items, and that its columns can only be raters."""
    found, places = [rater.place for rater in columns.raters], columns.places
    names, leading = [header[place] for place in found], header[: found[0]]
    are_things = any(map(names_things, leading)) or Naming(options.columns).has("item", header)
    may_be_people = "time" in places or any(map(raters.names_people, leading))
    if columns.are_named:
        return are_things or not may_be_people or any(map(raters.has_role, header))
    if "item" not in places or not _is_distinct(cells, places) or unmarked.is_like_the_rows(header, cells):
        return False
    if any(name.endswith("?") or _QUESTION.search(" ".join(words(name))) for name in names):
        return False
    key = header[places["item"]]
    if not (are_things or names_things(key)) or "subject" in words(key):  # an id or a subject could be a person
        is_series = len({re.sub(r"\d+", "", name) for name in names}) < len(names)
        may_be_people |= any(map(raters.has_role, cells[places["item"]]))
        may_be_items = any(raters.is_question(name) or names_things(name) or _FILE.search(name) for name in names)
        if item_rank(key) is None or may_be_people or is_series or may_be_items:
            return False
    return not counts.are_possible(names, [cells[p] for p in found], options.settings.for_context(options.context))


def _item(header: Sequence[str], cells: Cells, free: list[int], context: int | None) -> int | None:
    """Choose the item's column: one so named, preferably without repeats; else the first, if it has no repeats."""
    ranks = {place: rank for place in free if (rank := item_rank(header[place])) is not None}
    named = sorted(ranks, key=ranks.__getitem__)
    unnamed = [place for place in free if not raters.is_note_or_summary(header[place])][:1]
    of_context = {} if context is None else {"context": context}
    distinct = (place for place in named or unnamed if _is_distinct(cells, of_context | {"item": place}))
    return next(distinct, named[0] if named else None)


def _is_distinct(cells: Cells, places: dict[str, int]) -> bool:
    """Tell whether different rows have different items."""
    keys = zip(*(cells[places[field]] for field in ("item", "context") if field in places), strict=True)
    first_rows: dict[tuple[str, ...], int] = {}
    for row, key in enumerate(keys):
        first = first_rows.setdefault(key, row)
        if key[0] and first != row and any(column[first] != column[row] for column in cells):
            return False
    return True
