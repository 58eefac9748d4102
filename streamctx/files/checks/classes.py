"""Point out classes that are unlikely to be answers: a judge's error, an abstention, a list, or free text."""

import re
from collections import Counter, defaultdict

import numpy as np

from streamctx.config.model import ModelSettings
from streamctx.core.events import Kind
from streamctx.core.fields import listed, shown
from streamctx.core.limits import MAX_CLASSES
from streamctx.core.values import spelling
from streamctx.files.cells.values import JOINERS, is_free_text, is_number, may_be_free_text
from streamctx.files.report import FileReport
from streamctx.ingest.validate import Checked

_NO_ANSWER = re.compile(
    r"None|(?i:n/?a|<na>|\\n|undefined|missing|abstain(ed)?|abstention|skip(ped)?|no[ _]?(answer|response)|[?–—-]+"
    r"|((api|json|judge|parse|parsing)[ _]?)?error(:.*)?|\w+Error(:.*)?|exception|timeout|timed[ _]out|unpars\w+"
    r"|parse[ _]?fail\w*|failed[ _]to[ _]parse|invalid[ _](answer|output|response)|refus(al|ed))",
    re.DOTALL,
)
_SENTINEL = re.compile(r"-1|-9+|-100")
_LINE_BREAK_OR_TAB = re.compile(r"[\n\r\t]")
_BRACKETS = " *_`[]<>()"


def warn_of_classes(parts: list[Checked], settings: ModelSettings, report: FileReport) -> None:
    """Note the doubtful classes in contexts that do not declare their classes."""
    if _none_is_suspect(parts):  # which saves counting them for each of many contexts
        return
    counts = _counts(parts, settings)
    for context, classes in counts.items():
        if not settings.for_context(context).type:
            for name in sorted(name for name in classes if _means_no_answer(name, classes)):
                report.note(f"{shown(name)} is read as a class; if it means no answer, name it with --missing")
    for classes in counts.values():
        if joined := [name for name in classes if _is_several(name, classes)]:
            report.note(f"{shown(min(joined))} is read as one class; if it is several, name them all with --options")
            break
    typed = [c for c, classes in counts.items() if not settings.for_context(c).type and is_free_text(classes)]
    if typed:
        names = listed(typed, 5)
        report.note(f"the labels of {names} look like free text, but each is read as a class; see --type text")


def _none_is_suspect(parts: list[Checked]) -> bool:
    """Tell cheaply that no label could get a note, whatever other labels share its context."""
    if any(len(part.label.values) > MAX_CLASSES for part in parts):
        return False
    names = {spelling(label) for part in parts for label in part.label.values if isinstance(label, str | int | float)}
    return not may_be_free_text(names) and not any(map(_is_suspect, names))


def _is_suspect(name: str) -> bool:
    """Tell whether a class could mean no answer, or several, in some context."""
    may_be_no_answer = _SENTINEL.fullmatch(name) or _NO_ANSWER.fullmatch(name.strip(_BRACKETS))
    return bool(may_be_no_answer or JOINERS.search(name) or _LINE_BREAK_OR_TAB.search(name))


def _counts(parts: list[Checked], settings: ModelSettings) -> dict[str, Counter[str]]:
    """Count each context's labels by their spelling."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for part in parts:
        if not (settings.has_classes or settings.varies_by_context) or len(part.label.values) > 10 * MAX_CLASSES:
            continue
        width = len(part.label.values)
        answers = (part.kind == Kind.LABEL) | (part.kind == Kind.GOLD)
        pairs, times = np.unique((part.context.codes * np.int64(width) + part.label.codes)[answers], return_counts=True)
        names = [spelling(label) if isinstance(label, str | int | float) else None for label in part.label.values]
        for pair, n in zip(pairs.tolist(), times.tolist(), strict=True):
            if (name := names[pair % width]) is not None:
                counts[part.context.values[pair // width]][name] += n
    declared = {context: settings.for_context(context) for context in counts}
    return {c: classes for c, classes in counts.items() if declared[c].has_open_classes}


def _means_no_answer(name: str, classes: Counter[str]) -> bool:
    """Tell whether a class looks like a missing answer. `-1` does not on a signed scale, beside `-2` or only `1`."""
    if _SENTINEL.fullmatch(name):
        others = [other for other in classes if other != name]
        is_signed = others == ["1"] or any(other.startswith("-") and is_number(other) for other in others)
        return not is_signed or (name != "-1" and str(int(name) + 1) not in classes)
    if name in ("-", "–", "—") and "+" in classes:
        return False
    return _NO_ANSWER.fullmatch(name.strip(_BRACKETS)) is not None


def _is_several(name: str, classes: Counter[str]) -> bool:
    """Tell whether a class looks like several: it has line breaks or tabs, spells a list, or joins other classes."""
    if _LINE_BREAK_OR_TAB.search(name) or (name.startswith(("[", "{")) and "," in name):
        return True
    pieces = JOINERS.split(name)
    return len(pieces) > 1 and not is_number(name) and ("|" in name or any(p.strip() in classes for p in pieces))
