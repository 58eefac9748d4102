"""Look at the columns that were passed over for a field, in case the wrong one was taken."""

from collections import defaultdict
from collections.abc import Sequence

from streamctx.core.fields import shown
from streamctx.files.columns import Naming, name_key, usual_names
from streamctx.files.formats.table import Table
from streamctx.files.layouts import raters
from streamctx.files.report import listed

_UNANIMOUS_ITEMS = 10  # a column with no disagreement on this many items is not a crowd's


def check_alternatives(table: Table, naming: Naming, places: dict[str, int]) -> None:
    """Note other columns that could be the label. Raises `ValueError` if another fits the item or label better."""
    header = table.header
    if "item" not in places or "label" not in places:
        return
    context = [places["context"]] if "context" in places else []
    if "item" not in naming.named and "annotator" in places and not name_key(header[places["item"]]).startswith("item"):
        one_label = [*context, places["item"], places["annotator"]]
        for alternative in _named_like("item", header, places):
            if any(len(set(cells)) > 1 for cells in _grouped(table.head(), one_label, alternative)):
                names = (
                    f"{shown(header[places['item']])} as the item would merge rows whose {shown(header[alternative])}"
                )
                raise ValueError(f"{names} differs; choose with --item-column, or add --context-column")
    if "label" in naming.named:
        return
    chosen, alternatives = places["label"], _named_like("label", header, places)
    if alternatives and name_key(header[chosen]) != "label":
        _check_for_disagreement(table, [*context, places["item"]], chosen, alternatives)
    others = [header[place] for place in sorted({*alternatives, *raters.numbered_places(header)} - {*places.values()})]
    if others:
        table.report.note(f"the label is {shown(header[chosen])}, not {listed(others, 5)}; --label-column chooses")


def _check_for_disagreement(table: Table, item: list[int], chosen: int, alternatives: list[int]) -> None:
    head = table.head()
    answers = [cells for cells in _grouped(head, item, chosen) if len(cells) > 1]
    if len(answers) < _UNANIMOUS_ITEMS or any(len(set(cells)) > 1 for cells in answers):
        return
    for alternative in alternatives:
        if any(len(set(cells)) > 1 for cells in _grouped(head, item, alternative)):
            names = f"{shown(table.header[chosen])} and {shown(table.header[alternative])} could each be the label"
            cause = f"the columns {names}, and only the second differs by annotator"
            raise ValueError(f"{cause}; choose with --label-column")


def _named_like(field: str, header: Sequence[str], places: dict[str, int]) -> list[int]:
    usual = usual_names(field)
    return [place for place, name in enumerate(header) if name_key(name) in usual and place not in places.values()]


def _grouped(rows: list[list[str]], by: list[int], place: int) -> list[list[str]]:
    """Return the filled cells of one column, grouped by the cells of others."""
    groups = defaultdict(list)
    for row in rows:
        if row[place]:
            groups[tuple(row[key] for key in by)].append(row[place])
    return list(groups.values())
