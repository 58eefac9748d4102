"""Mechanical Turk's batch results CSV: one assignment a row, with any number of answers."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from streamctx.core.fields import listed, shown
from streamctx.files.answers import Answers, Origin
from streamctx.files.cells.values import is_number, structure
from streamctx.files.formats.table import Table
from streamctx.files.layouts.columns import name_key, words
from streamctx.files.platforms import crowd_html
from streamctx.files.platforms.names import OwnColumns, event_id, item_of
from streamctx.files.report import FileReport

COLUMNS = OwnColumns(
    required=("HITId", "WorkerId"),
    optional=("AssignmentId", "AssignmentStatus", "SubmitTime", "Reject", "Answer.taskAnswers"),
    prefixes=("Answer.", "Input."),
)

_BLANK = ("", "{}")  # an empty text box is written as {}
_BOOLEANS = {"true": True, "false": False}
_NUMBERED = re.compile(r"(.*?)[_.-]?(\d{1,9})(\D*)")
_CHECKS = frozenset({"attention", "catch", "check", "control", "gold", "honeypot", "trap"})


class _Assignment(NamedTuple):
    """One worker's answers to one HIT."""

    origin: Origin
    inputs: dict[str, str]
    answers: dict[str, Any]


def read(table: Table, answers: Answers) -> str:
    """Read every answer's name as a context, and the HIT as the item, unless the answer is about particular inputs."""
    assignments = list(_assignments(table, answers))
    pairs = _pair_with_inputs(assignments, answers.options.pair_inputs, answers.report)
    for origin, inputs, given in assignments:
        for name, value in sorted(given.items()):
            context, about = pairs.get(name, (name, None))
            item = origin.item if about is None else item_of(inputs[column] for column in about)
            if item or value is not None:
                crowd_html.add(answers, origin._replace(item=item), context, value)
    return f"item {'the paired inputs, else ' if pairs else ''}'HITId', annotator 'WorkerId'"


def _assignments(table: Table, answers: Answers) -> Iterator[_Assignment]:
    inputs = sorted(name for name in COLUMNS.respell(table.header) if name.startswith("Input."))
    for line, row in COLUMNS.rows(table):
        assignment_id = event_id("mturk", row.get("AssignmentId"))
        origin = Origin(line, row["HITId"], row["WorkerId"], row.get("SubmitTime"), assignment_id, id_scope="mturk")
        if row.get("AssignmentStatus", "").lower() == "rejected" or row.get("Reject"):
            answers.report.left_out["rejected assignments"] += 1
            answers.retract(origin)
            continue
        try:
            given = crowd_html.grouped(dict(_fields(row)))
        except ValueError as error:
            answers.report.skip(line, f"`Answer.taskAnswers` {error}")
        else:
            yield _Assignment(origin, {name.removeprefix("Input."): row[name] for name in inputs}, given)


def _fields(row: dict[str, str]) -> Iterator[tuple[str, Any]]:
    """Yield the answers under dotted names, whether they have a column each or share a cell of JSON."""
    for name, cell in row.items():
        if name == "Answer.taskAnswers":
            yield from crowd_html.fields(cell or "[]")
        elif name.startswith("Answer."):
            value = None if cell in _BLANK else _BOOLEANS.get(cell.lower(), structure(cell))
            yield name.removeprefix("Answer."), value


def _pair_with_inputs(
    assignments: list[_Assignment], wanted: bool | None, report: FileReport
) -> dict[str, tuple[str, list[str]]]:
    """Return the context and the inputs of each answer that is about some inputs only, as `pet2` is about `image2`.

    If `wanted` is `None`, the rows decide whether to pair them.
    """
    if wanted is False or not assignments:
        return {}
    names = sorted({name for assignment in assignments for name in assignment.answers})
    numbers = {name: int(match[2]) for name in assignments[0].inputs if (match := _NUMBERED.fullmatch(name))}
    unnumbered = [name for name in assignments[0].inputs if name not in numbers]
    own = _own_inputs([name for name in names if not _NUMBERED.fullmatch(name)], unnumbered, assignments)
    of_checks = {*filter(_is_check, assignments[0].inputs), *(name for inputs in own.values() for name in inputs)}
    pairs: dict[str, tuple[str, list[str]]] = {}
    for context, members in _series(names).items():
        if len(members) < 2 or not set(members.values()) <= set(numbers.values()):
            continue
        usable = [name for name in assignments[0].inputs if (name in of_checks) == _is_check(context)]
        about = {name: [i for i in usable if numbers.get(i, number) == number] for name, number in members.items()}
        if not all(numbers.keys() & inputs for inputs in about.values()):
            about = {name: [i for i in numbers if numbers[i] == number] for name, number in members.items()}
        if not wanted and _are_unrelated(context, about, assignments):
            outcome = "different questions, since they share no class; --pair-inputs pairs them"
        elif wanted or _is_safe_to_pair(context, about, numbers, assignments):
            pairs |= {name: (context, inputs) for name, inputs in about.items()}
            first, inputs = next(iter(about.items()))
            example = f"{shown(first)} with {listed(inputs, 5)}; --no-pair-inputs takes each HIT as the item"
            outcome = f"paired with the inputs of the same number, as {example}"
        else:
            cause = "since that would merge different HITs; --pair-inputs pairs them"
            outcome = f"not paired with the numbered inputs, {cause}"
        report.note(f"the numbered answers {shown(context)} are {outcome}")
    return pairs and pairs | {name: (name, inputs) for name, inputs in own.items()}


def _series(names: Iterable[str]) -> dict[str, dict[str, int]]:
    """Group the numbered answers by the rest of their names, each with its number."""
    series: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for name in names:
        if match := _NUMBERED.fullmatch(name):
            series[(match[1] + match[3]).strip("_.-") or "answer"][name] = int(match[2])
    return series


def _is_check(name: str) -> bool:
    return not _CHECKS.isdisjoint(words(name))


def _own_inputs(
    answers: Collection[str], inputs: Collection[str], assignments: list[_Assignment]
) -> dict[str, list[str]]:
    """Return the inputs of each unnumbered answer that has its own, such as an attention check."""
    own = {}
    for answer in answers:
        namesakes = [name for name in inputs if name_key(name) == name_key(answer)]
        checks = [name for name in inputs if _CHECKS & set(words(name)) & set(words(answer))]
        is_echo = namesakes and all(a.answers.get(answer) == a.inputs[namesakes[0]] for a in assignments)
        if (namesakes or checks) and not is_echo:
            own[answer] = namesakes or checks
    return own


def _are_unrelated(context: str, about: dict[str, list[str]], assignments: list[_Assignment]) -> bool:
    """Tell whether one of some numbered answers has classes that no other has, and they are not named after inputs."""
    if any(word in words(name) for word in words(context) for inputs in about.values() for name in inputs):
        return False
    given = [{str(one.answers[name]) for one in assignments if one.answers.get(name) is not None} for name in about]
    n_answers = Counter(answer for own in given for answer in own)
    is_telling = len(given) < len(n_answers) <= len(assignments) * len(given) / 2  # few answers differ by chance
    return is_telling and any(
        own and all(n_answers[answer] == 1 and not is_number(answer) for answer in own) for own in given
    )


def _is_safe_to_pair(
    context: str, about: dict[str, list[str]], numbers: dict[str, int], assignments: list[_Assignment]
) -> bool:
    """Tell whether pairing is safe: it merges no HITs, or those that it merges seem to share an item."""
    paired = {name for inputs in about.values() for name in inputs if name in numbers}
    if any(word in words(name) for word in words(context) for name in paired):
        return True
    given: dict[tuple[str, ...], dict[tuple[str, str], Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for origin, inputs, answers in assignments:
        for name, columns in about.items():
            if answers.get(name) is not None:
                given[tuple(inputs[column] for column in columns)][origin.item, name][str(answers[name])] += 1
    merged = [places for places in given.values() if len({hit for hit, _ in places}) > 1]
    if not merged:
        return True
    if _leaves_inputs_over(paired, numbers, assignments):
        return False
    is_shuffled = sum(len({name for _, name in places}) > 1 for places in merged) >= len(merged) / 4
    agreeing = sum(len({votes.most_common(1)[0][0] for votes in places.values()}) == 1 for places in merged)
    return is_shuffled or agreeing > len(merged) / 2


def _leaves_inputs_over(paired: set[str], numbers: dict[str, int], assignments: list[_Assignment]) -> bool:
    """Tell whether the paired inputs have further numbers with no answer, as the lines of one poem would."""
    in_use = [members for members in _series(numbers).values() if paired & members.keys()]
    spare = [name for members in in_use for name in members.keys() - paired]
    return any(len({assignment.inputs[name] for assignment in assignments} - {""}) > 1 for name in spare)
