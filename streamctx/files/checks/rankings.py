"""Stop at lists that may be rankings, before they are taken for ticked options or for classes."""

from collections import defaultdict
from typing import Any

from streamctx.core.fields import shown
from streamctx.files.answers import Answers
from streamctx.files.cells.values import names_in_order
from streamctx.files.errors import FileError, flag
from streamctx.files.parts import Part
from streamctx.files.structures import may_hold_lists, structure_of

_Lists = set[tuple[Any, tuple[str, ...]]]  # each after its item


def check_for_rankings(inputs: list[Answers]) -> None:
    """Raise `FileError` if all lists of each item hold the same options, and some do so in differing orders."""
    lists: defaultdict[str, _Lists] = defaultdict(set)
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
        if _differ_only_in_order(own):
            raise _error(inputs, context, own, in_text.get(context, ""))


def _differ_only_in_order(lists: _Lists) -> bool:
    of_items, orders = {(item, frozenset(order)) for item, order in lists}, {order for _, order in lists}
    is_alike = len(of_items) == len({item for item, _ in lists}) and min(map(len, orders)) > 1
    return is_alike and len(orders) > len(set(map(frozenset, orders)))


def _error(inputs: list[Answers], context: str, lists: _Lists, as_text: str) -> FileError:
    """Return the error, with the readings that can work. `as_text` is one of the lists, if any is spelt as text."""
    cause, readings = f"the lists in {shown(context)} hold the same options in differing orders", {}
    if any(one.is_wide for one in inputs):
        cause += "; if they are rankings, save a row for each, with its item, annotator and label"
    else:
        readings["if they are rankings, the best first"] = ["--rankings"]
    if ">" not in as_text:
        options = sorted({name for _, order in lists for name in order})
        readings["if they are ticked options"] = flag("--options", ",".join(options))
    if as_text:
        readings["if each is one class"] = ["--type", inputs[0].settings.for_context(context).label_type]
    return inputs[0].report.error(cause, None, readings)


def _may_spell_lists(part: Part, answers: Answers) -> bool:
    return not answers.settings.type and any(map(_spells_list, part.rows.label.values))


def _spells_list(label: Any) -> bool:
    """Tell whether text joins three names or more. Two may be a verdict, such as `A>B` or `A>>B`."""
    if not isinstance(label, str) or label.startswith(("[", "{")):
        return False
    return len(names := names_in_order(label)) > 2 and all(names)
