"""Stop at lists that may be rankings, before they are taken for ticked options or for classes."""

from collections import defaultdict
from typing import Any

from streamctx.core.fields import shown
from streamctx.files.answers import Answers
from streamctx.files.cells.values import names_in_order
from streamctx.files.errors import flag
from streamctx.files.parts import Part
from streamctx.files.structures import may_hold_lists, structure_of

_AS_RANKINGS = "if they are rankings, the best first"


def check_for_rankings(inputs: list[Answers]) -> None:
    """Raise `FileError` if all lists of each item hold the same options, and some do so in differing orders."""
    lists: defaultdict[str, set[tuple[Any, tuple[str, ...]]]] = defaultdict(set)
    in_text: dict[str, str] = {}  # by context, a list that is spelt as text
    for one in (one for one in inputs if not one.is_message_log):
        for part in (part for part in one.parts if may_hold_lists(part, one) or _may_spell_lists(part, one)):
            for given, item, label in {cells[1:] for cells in part.cells("context", "item", "label")}:
                declared, context = one.settings_of(given), one.context_of(given)
                if not declared.options and isinstance(value := structure_of(label, declared), list):
                    lists[context].add((item, tuple(map(str, value))))
                elif _spells_list(label) and one.questions.undeclared(context):
                    lists[context].add((item, tuple(names_in_order(label))))
                    in_text[context] = label
    for context, own in lists.items():
        of_items, orders = {(item, frozenset(order)) for item, order in own}, {order for _, order in own}
        is_alike = len(of_items) == len({item for item, _ in own}) and min(map(len, orders)) > 1
        if is_alike and len(orders) > len(set(map(frozenset, orders))):
            readings = {_AS_RANKINGS: ["--rankings"]}
            if ">" not in in_text.get(context, ""):
                readings["if they are ticked options"] = flag("--options", ",".join(sorted(set().union(*orders))))
            if context in in_text:
                readings["if each is one class"] = ["--type", inputs[0].settings.for_context(context).label_type]
            cause = f"the lists in {shown(context)} hold the same options in differing orders"
            if any(one.is_wide for one in inputs):
                del readings[_AS_RANKINGS]
                cause += "; if they are rankings, save a row for each, with its item, annotator and label"
            raise inputs[0].report.error(cause, None, readings)


def _may_spell_lists(part: Part, answers: Answers) -> bool:
    return not answers.settings.type and any(map(_spells_list, part.rows.label.values))


def _spells_list(label: Any) -> bool:
    """Tell whether text joins three names or more. Two may be a verdict, such as `A>B` or `A>>B`."""
    if not isinstance(label, str) or label.startswith(("[", "{")):
        return False
    return len(names := names_in_order(label)) > 2 and all(names)
