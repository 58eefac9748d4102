"""Find the columns of a table that has a row for each rater and a column for each item, such as a survey."""

import re
from collections import Counter
from collections.abc import Sequence

from streamctx.files.layouts import raters
from streamctx.files.layouts.columns import Naming, words
from streamctx.files.layouts.raters import Cells, Rater
from streamctx.files.options import ReadOptions

_IN_A_GRID = re.compile(r"(.*\S)\s*\[.*\]", re.DOTALL)


def are_marked(header: Sequence[str], cells: Cells) -> bool:
    """Tell whether one column is named as the annotator, holds each once, and has no item or label beside it."""
    naming = Naming({})
    places = [place for place in naming.candidates("annotator", header) if "user" not in words(header[place])]
    if len(places) != 1 or naming.has("item", header) or naming.has("label", header):
        return False
    names = list(filter(None, cells[places[0]]))
    return len(set(names)) == len(names) and len(items(header, cells, set(places))) > 1


def items(header: Sequence[str], cells: Cells, taken: set[int], grids: Sequence[str] = ()) -> list[Rater]:
    """Return the items' columns: those in a grid or a numbered series, and those with answers like another's.

    A grid is a context. `grids` has each column's, where the names do not show it in Google Forms' way.
    """
    stems = grids or [match[1] if (match := _IN_A_GRID.fullmatch(name)) else "" for name in header]
    series = [stem or ("" if grids else re.sub(r"\d+", "#", name)) for name, stem in zip(header, stems, strict=True)]
    sizes = Counter(filter(None, series))
    free = [p for p, name in enumerate(header) if name and p not in taken and not _asks_who(name)]
    named = [name if sizes[series[p]] < 2 and len(words(name)) < 4 else "" for p, name in enumerate(header)]
    places = raters.with_answers(named, cells, free)  # a question's wording may have any word, such as `correct`
    kept = {*raters.alike(cells, places), *(p for p in places if sizes[series[p]] > 1)} or set(places)
    if not (grids or any(map(raters.is_question, header))):  # in a survey, all may give the same consent
        kept |= {p for p in places if len(set(cells[p]) - {""}) == 1}
    return [Rater(place, "", stems[place] or None, header[place]) for place in sorted(kept)]


def _asks_who(name: str) -> bool:
    return raters.names_people(name) and len(words(name)) < 3 and not re.search(r"[\d\[]", name)


def find(
    header: Sequence[str], cells: Cells, options: ReadOptions, grids: Sequence[str] = ()
) -> tuple[list[Rater], dict[str, int]]:
    """Return the items' columns, and the place of the annotator's if there is one."""
    naming = Naming(options.columns)
    places = naming.locate(header, {"annotator", "context"} & naming.named.keys())
    naming.check_named(places, header)
    is_known = "annotator" in naming.named or naming.has("annotator", header)
    first = [] if is_known or 0 in raters.alike(cells, range(len(header))) else [0]  # which may name the rows
    found = items(header, cells, {*places.values(), *first}, grids)
    if options.label_columns:
        contexts = {rater.place: rater.context for rater in found}
        chosen = raters.by_patterns(header, options.label_columns, "--label-columns")
        found = [Rater(place, "", contexts.get(place), header[place]) for place in chosen]
    if "annotator" not in naming.named:
        others = sorted(set(range(len(header))) - {rater.place for rater in found} - set(places.values()))
        candidates = [p for p in others if raters.names_people(header[p])] + [p for p in first if p in others]
        if distinct := [p for p in candidates if len(set(cells[p])) == len(cells[p])]:
            places["annotator"] = distinct[0]
    return found, places
