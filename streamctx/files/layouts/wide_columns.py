"""Work out what each column of a wide table holds. Files and data frames share this."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamctx.core.fields import listed, shown
from streamctx.files.cells.values import as_number, is_number
from streamctx.files.errors import MissingColumnError
from streamctx.files.layouts import raters, tags
from streamctx.files.layouts.columns import Naming, name_key, usual_names, words
from streamctx.files.layouts.raters import Cells, Rater
from streamctx.files.options import ReadOptions

_ROWS_TO_ADD_UP = 6  # with fewer, raters' labels may do so by chance


@dataclass(frozen=True)
class WideColumns:
    """The raters' columns, and the `places` of the item, context, time and tags, where there are such columns."""

    raters: list[Rater]
    places: dict[str, int]
    note: str | None  # what was guessed, if anything

    @classmethod
    def find(cls, header: Sequence[str], rows: Sequence[Sequence[str]], options: ReadOptions) -> "WideColumns | None":
        """Find the columns from a table's first rows, or `None` if it is not wide. Raises `ValueError` in doubt."""
        cells = [[row[place] for row in rows] for place in range(len(header))]
        naming = Naming(options.columns)
        places = naming.locate(header, ("context", "time", *(["item"] if "item" in naming.named else [])))
        places |= tags.places(header, options)
        named = _by_names(header, cells, places, options)
        found = named or _by_cells(header, cells, places, options)
        if not found:
            return None
        naming.check_named(places, header)
        taken = {*places.values(), *(rater.place for rater in found), *(rater.annotator for rater in found)}
        free = [place for place in range(len(header)) if place not in taken and any(cells[place])]
        if "item" not in naming.named and (item := _item(header, cells, free, places.get("context"))) is not None:
            places["item"] = item
            free.remove(item)
        if not (named or options.is_wide or ("item" in places and _is_distinct(cells, places))):
            return None
        _check_names(found, header)
        if options.rater_columns:
            return cls(found, places, None)
        if named:
            return cls(found, places, _unnamed_raters(header, cells, found, free))
        others = f", and passed over {listed([header[place] for place in free], 8)}" if free else ""
        note = f"took {len(found)} columns with like answers for raters{others}; --rater-columns chooses"
        return cls(found, places, note)


def _by_names(header: Sequence[str], cells: Cells, places: dict[str, int], options: ReadOptions) -> list[Rater]:
    if options.rater_columns:
        named = raters.by_patterns(header, options.rater_columns)
        return [rater for rater in named if rater.place not in places.values()]
    naming = Naming(options.columns)
    found = raters.by_names(header, cells)
    names_people = any(isinstance(rater.annotator, int) for rater in found)
    if names_people or options.is_wide or not (naming.has("annotator", header) or options.annotator):
        return found
    by_role = any(raters.has_role(header[rater.place]) for rater in found)
    return found if by_role and naming.score(header) < 1 else []


def _by_cells(header: Sequence[str], cells: Cells, places: dict[str, int], options: ReadOptions) -> list[Rater]:
    naming = Naming(options.columns)
    if naming.has("annotator", header) and options.is_wide:
        raise ValueError(f"--wide is for a table with a column for each rater, but {listed(header)} has a row for each")
    could_be_long = naming.has("annotator", header) or naming.has("label", header) or options.annotator
    if not options.is_wide and (could_be_long or raters.count_label_like(header, cells)):
        return []
    free = [place for place, name in enumerate(header) if place not in places.values() and item_rank(name) is None]
    found = raters.by_cells(header, cells, [place for place in free if header[place] or place])
    if options.is_wide and not found:
        raise MissingColumnError(f"cannot tell the raters' columns among {listed(header)}; see --rater-columns")
    if not options.is_wide and _add_up_alike([cells[rater.place] for rater in found]):
        names = listed([header[rater.place] for rater in found], 8)
        cause = f"{names} have the same sum in every row, like counts of votes"
        raise ValueError(f"{cause}; if they are raters, pass --wide")
    return found


def _add_up_alike(columns: Cells) -> bool:
    """Tell whether every row of some columns has the same sum, as counts or shares of classes would."""
    rows = list(zip(*columns, strict=True))
    if len(rows) < _ROWS_TO_ADD_UP or not all(is_number(cell) for row in rows for cell in row):
        return False
    return len(set(rows)) > 1 and len({round(sum(map(as_number, row)), 1) for row in rows}) == 1


def _unnamed_raters(header: Sequence[str], cells: Cells, found: list[Rater], free: list[int]) -> str | None:
    labels = [cells[rater.place] for rater in found]
    others = (place for place in free if not raters.is_note_or_summary(header[place]))
    alike = [header[place] for place in others if raters.answers_alike(cells[place], labels)]
    return f"passed over {listed(alike, 5)}, with cells like the raters'; --rater-columns chooses" if alike else None


def item_rank(name: str) -> int | None:
    """Rank a column's name as the item's, from 0 for the likeliest; or return `None` if it is no such name."""
    order = [*usual_names("item"), "id"]
    if name_key(name) in order:
        return order.index(name_key(name))
    return len(order) if words(name)[-1:] == ["id"] else None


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
    key = [places[field] for field in ("context", "item") if field in places]
    rows = [row for row in set(zip(*cells, strict=True)) if row[places["item"]]]
    return len({tuple(row[place] for place in key) for row in rows}) == len(rows)


def _check_names(found: list[Rater], header: Sequence[str]) -> None:
    seen = set()
    for rater in found:
        if rater.annotator == "":
            raise ValueError(f"column {rater.place + 1} looks like a rater's but has no name; give it one")
        if (rater.annotator, rater.context) in seen:
            raise ValueError(f"two raters' columns are called {shown(header[rater.place])}; rename one")
        seen.add((rater.annotator, rater.context))
