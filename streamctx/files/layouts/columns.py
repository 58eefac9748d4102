"""Work out which column, or which key of a JSON object, holds each field."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from streamctx.core.fields import listed, shown
from streamctx.files.errors import MissingColumnError, ReadingError, flag
from streamctx.files.options import ReadOptions
from streamctx.files.sides import SIDES, UsualNames
from streamctx.ingest.extras import ExtraFields

NAMEABLE = ("context", "item", "annotator", "label", "time", "id", "sample", "left", "right", "prompt", "error")
"""The fields whose column a user can name."""


def _with_id(*names: str) -> tuple[tuple[str, ...], ...]:
    return tuple((f"{name}id", name, f"{name}name") for name in names)


_USUAL: dict[str, UsualNames] = {
    "context": [[("context", "contextid")]],
    "item": [
        [("item", "itemid", "itemname")],
        _with_id("task", "object", "subject"),
        _with_id("example", "instance", "image", "document", "question"),
    ],
    "annotator": [
        [("annotator", "annotatorid", "annotatorname")],
        _with_id("worker", "rater", "user", "judge"),
        _with_id("labeler", "labeller", "coder", "reviewer"),
    ],
    "label": [
        [("label",)],
        [("answer",), ("response",)],
        [("rating",), ("judgment",), ("judgement",), ("annotation",), ("class",), ("score",)],
    ],
    "time": [[("time", "timestamp", "updatedat", "createdat", "submittedat", "datetime")]],
    "id": [[("id",)]],
    "id_scope": [[("idscope",)]],
    "sample": [  # not `sample_id`, which is more often the item
        [(name, f"{name}index", f"{name}idx", f"{name}number")]
        for name in ("sample", "run", "runid", "trial", "epoch", "repeat", "repetition", "replicate", "attempt", "seed")
    ],
    "op": [[("op",)]],
    "backfill": [[("backfill",)]],
}
_OF_OTHER_OPS = {field: [[(field.replace("_", ""),)]] for field in ExtraFields._fields}
_OF_FREE_TEXT: UsualNames = [[("transcription", "transcript")], [("translation",)], [("text",)]]
_GOLD = [("gold", "goldlabel", "truelabel", "groundtruth", "truth")]
_THINGS = re.compile(
    r"\b(item|task|object|example|instance|image|img|photo|picture|video|audio|clip|file|filename|url|doc|document"
    r"|question|query|prompt|text|sentence|segment|passage|word|utterance|turn|dialogue|conversation|message|tweet|post"
    r"|comment|review|essay|article|headline|title|paper|product|case|unit|sample|stimulus|pair)s?\b"
)


def usual_names(field: str) -> list[str]:
    """Return a field's usual column names as `name_key` spells them, the best first."""
    return [spelling for tier in _USUAL[field] for spellings in tier for spelling in spellings]


def words(name: str) -> list[str]:
    """Split a column's name into its words and numbers.

    >>> words("Rater12_finalLabel")
    ['rater', '12', 'final', 'label']
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


@lru_cache(maxsize=2**15)
def name_key(name: str) -> str:
    """Return a column's name without case, spaces or punctuation, for comparing names."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def item_rank(name: str) -> int | None:
    """Rank a column's name as the item's, from 0 for the likeliest; or return `None` if it is no such name."""
    order = [*usual_names("item"), "id"]
    if name_key(name) in order:
        return order.index(name_key(name))
    return len(order) if words(name)[-1:] in (["id"], ["uid"], ["uuid"]) else None


def names_things(name: str) -> bool:
    """Tell whether a column is named after a kind of thing that people label, such as `clip` or `tweet_id`."""
    return _THINGS.search(" ".join(words(name))) is not None and len(words(name)) < 4


def escaped(name: str) -> str:
    """Spell a key or a column's name as a step of a path."""
    return re.sub(r"[.\[\]\\+|:]", r"\\\g<0>", name)


def choices(field: str, names: Iterable[str]) -> dict[str, list[str]]:
    """Return the readings that take each of some columns for a field."""
    return {f"if the {field} is {shown(name)}": flag(f"--{field}-column", name) for name in names if name}


def holds_messages(header: Sequence[str]) -> bool:
    """Tell whether a table is a log of messages with declarations among them, such as `export --labels` writes."""
    return "op" in header and "settings" in header


@dataclass(frozen=True)
class Naming:
    """Finds the column of each field. `named` has the user's choices, where the empty string means no column.

    A gold file needs no annotator, and falls back on the usual names where it lacks a named column.
    """

    named: Mapping[str, str]
    gold: bool = False
    side_names: Mapping[str, UsualNames] | None = None  # as in `SideColumns`, if rows may have sides
    free_text: bool = False  # whether labels may be free text

    @classmethod
    def of(cls, options: ReadOptions) -> "Naming":
        side_names = options.sides.usual_names if options.sides else None
        return cls(options.columns, options.gold, side_names, options.settings.may_be_text)

    @property
    def required(self) -> tuple[str, ...]:
        """The fields without which there are no labels."""
        return ("item", "label") if self.gold else ("item", "annotator", "label")

    def score(self, header: Sequence[str]) -> float:
        """Return the share of the required fields that a header seems to have."""
        found = (self.has(field, header) or (field == "item" and self.has_sides(header)) for field in self.required)
        return sum(found) / len(self.required)

    def has_sides(self, header: Sequence[str]) -> bool:
        """Tell whether rows may have sides in place of an item, and a header has a column for each."""
        return bool(self.side_names) and all(self.has(side, header) for side in SIDES)

    def has(self, field: str, header: Sequence[str]) -> bool:
        """Tell whether some column could hold a field."""
        return bool(self.candidates(field, header))

    def locate(self, header: Sequence[str], only: Iterable[str] = _USUAL) -> dict[str, int]:
        """Return the column number of each field that is found. Raises `ValueError` if one is ambiguous."""
        places: dict[str, int] = {}
        fields = ("context", "item", "label", "time") if self.gold else only
        if self.side_names:
            fields = (*SIDES, "prompt", *fields)
        if "op" in fields and self.has("op", header):
            fields = (*fields, *_OF_OTHER_OPS)
        for field in sorted(fields, key=lambda field: field not in self.named):
            found = self.candidates(field, header, taken=() if field in self.named else places.values())
            if len(found) > 1:
                names = " and ".join(shown(header[place]) for place in found)
                cause, distinct = f"the columns {names} could each be the {field}", {header[p] for p in found}
                if len(distinct) == 1:
                    raise ValueError(f"{cause}; rename one")
                raise ReadingError(cause, choices(field, [header[place] for place in found]))
            if found:
                places[field] = found[0]
        return places

    def check_named(self, places: Mapping[str, int], header: Sequence[str]) -> None:
        """Raise `MissingColumnError` if a column that the user named was not found."""
        for field, name in self.named.items():
            if name and field not in places and not self.gold:
                raise MissingColumnError(f"there is no column {shown(name)} (--{field}-column) among {listed(header)}")

    def candidates(self, field: str, header: Sequence[str], taken: Iterable[int] = ()) -> list[int]:
        """Return the columns, other than those `taken`, that are equally likely to hold a field."""
        keys = list(map(name_key, header))
        for place in taken:
            keys[place] = ""

        def places(spellings: Sequence[str]) -> list[int]:
            best = next((spelling for spelling in spellings if spelling in keys), None)
            return [place for place, key in enumerate(keys) if key == best]

        usual = (_USUAL | _OF_OTHER_OPS).get(field, ())
        tiers = [*usual[:1], *(self.side_names or {}).get(field, ()), *usual[1:]]
        if self.free_text and field == "label":
            tiers += _OF_FREE_TEXT
        if self.gold and field == "label":
            tiers = [_GOLD, *tiers]
        if (name := self.named.get(field)) is not None:
            if not name:
                return []
            if header.count(name) == 1 and not (self.gold and field == "label"):
                return [header.index(name)]
            given = [(name_key(name),)]
            tiers = ([tiers[0], given, *tiers] if field == "label" else [given, *tiers]) if self.gold else [given]
        for tier in tiers:
            if found := [place for spellings in tier for place in places(spellings)]:
                exact = [place for place in found if header[place] == field]
                return exact if len(exact) == 1 else found
        return []
