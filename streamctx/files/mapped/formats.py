"""The formats that are read by paths, and the keys by which each is known."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

from msgspec import UNSET

from streamctx.core.label_types import LabelType
from streamctx.files.cells.values import as_number, cell_text, is_number, is_true, structure

Record: TypeAlias = dict[str, Any]
Paths: TypeAlias = Mapping[str, str]

WITH_SIDES: LabelType = "pairwise"
"""The type of the labels of a format that has `left` and `right`."""


class Format(NamedTuple):
    """Where each field of a label is in a record."""

    name: str
    keys: Sequence[str]  # patterns, each of which some key or column matches in any case
    paths: Paths
    read_label: Callable[[Any, Record], Any] = lambda value, record: value  # `UNSET` leaves it out
    reshape: Callable[[Record], Record] = lambda record: record
    votes: Sequence[Paths] = ({},)  # the further paths of each vote, if a record has several under their own keys
    in_own_folder: bool = False  # whether a file that names nobody is in a folder that is named after them

    @property
    def has_sides(self) -> bool:
        return "left" in self.paths or "left" in self.votes[0]


def _game_winner(value: Any, record: Record) -> Any:
    return None if value == "error" else record.get(value, value) if value in ("model_1", "model_2") else value


def _winner_or_tie(value: Any, record: Record) -> Any:
    is_tie = any(is_true(cell_text(cell)) for name, cell in record.items() if name.lower() in ("tie", "draw", "is_tie"))
    return "tie" if is_tie else value


def _marked_outcome(value: Any, record: Record) -> Any:
    ticked = [name.lower() for name, cell in record.items() if is_true(cell_text(cell))]
    marked = [outcome for outcome in ("model_a", "model_b", "tie") if f"winner_{outcome}" in ticked]
    return marked[0] if len(marked) == 1 else UNSET


def _preference(value: Any, record: Record) -> Any:
    """Read 1 as a win for the first and 2 for the second. Fractions lie between, and 0 is a tie in older files."""
    if not is_number(text := cell_text(value)) or not (as_number(text) == 0 or 1 <= as_number(text) <= 2):
        return value
    return "tie" if as_number(text) in (0, 1.5) else "left" if as_number(text) < 1.5 else "right"


def _promptfoo_verdict(result: Any, record: Record) -> Any:
    is_own = isinstance(result, dict) and result.get("assertion") and not result.get("componentResults")
    return ("pass" if result.get("pass") else "fail") if is_own else UNSET


def _promptfoo_tests(record: Record) -> Record:
    """List the results as `tests`, each with its description unless another test has the same."""
    results = record["results"].get("results") if isinstance(record.get("results"), dict) else None
    tests = [test for test in results or () if isinstance(test, dict) and isinstance(test.get("testCase"), dict)]
    distinct = {(cell_text(test["testCase"].get("description")), cell_text(test.get("vars"))) for test in tests}
    uses = Counter(description for description, _ in distinct)
    for test in tests:
        description = cell_text(test["testCase"].get("description"))
        test["description"] = description if uses[description] == 1 else ""
    return record | {"tests": tests}


def _argilla_value(response: Any, record: Record) -> Any:
    is_submitted = isinstance(response, dict) and response.get("status") not in ("draft", "discarded")
    return response.get("value") if is_submitted else UNSET


def _argilla_nested(record: Record) -> Record:
    """Put together the parallel lists of each question of a flattened record."""
    responses = {}
    for key in (key for key in record if key.endswith(".responses")):
        lists = (structure(cell_text(record.get(key + end))) for end in ("", ".users", ".status"))
        rows = zip_longest(*(own if isinstance(own, list) else [] for own in lists))
        responses[key.removesuffix(".responses")] = [
            dict(zip(("value", "user_id", "status"), row, strict=True)) for row in rows
        ]
    return record | {"responses": responses}


def _potato_answer(options: Any, record: Record) -> Any:
    """Return the chosen option, or a list of several; or what was typed or slid."""
    if not isinstance(options, dict) or options.keys() & {"text_box", "slider"}:
        return next(iter(options.values())) if isinstance(options, dict) else options
    chosen = [name for name, value in options.items() if cell_text(value).lower() not in ("", "false")]
    return chosen if len(chosen) > 1 else next(iter(chosen), UNSET)


def _potato_nested(record: Record) -> Record:
    questions: Record = {}
    for name, cell in record.items():
        if ":::" in name and cell:
            question, _, option = name.partition(":::")
            questions.setdefault(question, {})[option] = cell
    return record | {"label_annotations": questions}


_PROMPT = "prompt_id|question_id|prompt|question|item|item_id|task|task_id+turn"
_BATTLE = {"left": "model_a", "right": "model_b", "label": "winner", "prompt": _PROMPT}
_GAMES = [{"left": f"model_{n}", "right": f"model_{3 - n}", "label": f"g{n}_winner"} for n in (1, 2)]
_MT_BENCH = {"annotator": "judge[0]|judge", "prompt": _PROMPT}
_ALPACA = {"left": "generator_1", "right": "generator_2", "label": "preference", "prompt": "instruction"}
_WINNER = "winner|winner_id|winner_name"
_WINS = {"left": _WINNER, "right": "loser|loser_id|loser_name", "label": _WINNER, "prompt": _PROMPT}
_INSPECT = {
    "context": "eval.task+eval.model",
    "item": "samples[*].id",
    "sample": "samples[*].epoch",
    "annotator": "key:samples[*].scores.*",
    "label": "samples[*].scores.*.value",
}
_CHECK = "tests[*].gradingResult.componentResults[*]"
_RUBRIC = f"{_CHECK}.assertion"
_PROMPTFOO = {
    "context": f"tests[*].provider.label|tests[*].provider.id+tests[*].promptIdx+{_RUBRIC}.type+{_RUBRIC}.value",
    "item": "tests[*].description|tests[*].vars|tests[*].testIdx",
    "annotator": f"{_RUBRIC}.provider.id|{_RUBRIC}.provider|{_RUBRIC}.type",
    "label": _CHECK,
}
_RESPONSE = "responses.*[*]"
_ARGILLA = {"context": "key:responses.*", "item": "id", "annotator": f"{_RESPONSE}.user_id", "label": _RESPONSE}
_ANSWER = "label_annotations.*"
_POTATO = {"context": f"key:{_ANSWER}", "item": "instance_id|id", "annotator": "user_id|user", "label": _ANSWER}

FORMATS = (
    Format("MT-Bench's judgments", ("model_1", "g1_winner", "g2_winner"), _MT_BENCH, _game_winner, votes=_GAMES),
    Format("battles", ("model.?a", "model.?b", "winner"), _BATTLE),
    Format("battles", ("model_a", "model_b", "winner_model_a"), _BATTLE | {"label": "winner_model_a"}, _marked_outcome),
    Format("AlpacaEval's annotations", ("generator_1", "generator_2", "preference"), _ALPACA, _preference),
    Format("winners and losers", ("winner(.?(id|name))?", "loser(.?(id|name))?"), _WINS, _winner_or_tie),
    Format("lists of votes", ("annotator_labels",), {"label": "annotator_labels[*]"}),
    Format("an Inspect AI log", ("eval", "plan", "samples"), _INSPECT),
    Format("promptfoo's results", ("evalId", "results"), _PROMPTFOO, _promptfoo_verdict, _promptfoo_tests),
    Format("Argilla's records", ("responses", "fields", "suggestions|_server_id"), _ARGILLA, _argilla_value),
    Format("Argilla's records", (r".+\.responses\.users",), _ARGILLA, _argilla_value, _argilla_nested),
    Format("Potato's annotations", ("label_annotations",), _POTATO, _potato_answer, in_own_folder=True),
    Format("Potato's table", (".+:::.+", "instance_id"), _POTATO, _potato_answer, _potato_nested, in_own_folder=True),
)


def of(header: Sequence[str]) -> Format | None:
    """Return the first format whose keys a header has."""
    names = "\n".join(header)
    return next((each for each in FORMATS if all(re.search(f"(?im)^({key})$", names) for key in each.keys)), None)
