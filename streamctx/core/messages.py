"""The public messages: what users send, and what the output topics and HTTP routes carry."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, get_args

import msgspec

from streamctx.core.label_types import LabelType

Status: TypeAlias = Literal["open", "settled", "escalated"]
AnnotatorFlag: TypeAlias = Literal["spam", "inverted", "duplicate", "drifted", "excluded"]
Op: TypeAlias = Literal["label", "retract", "gold", "exclude", "include", "predict", "item", "context"]
Setting: TypeAlias = str | bool | int | float | list[str | int | float] | dict[str, float | dict[str, Any]] | None
ListedOp: TypeAlias = Literal["context", "exclude", "item", "gold", "label"]
"""Each kind of message that can be listed. Labels come with skips and predictions, and exclusions with inclusions."""

Mark = TypedDict(
    "Mark",
    {
        "start": int | float,
        "end": int | float,  # excluded
        "box": list[int | float],  # x1, y1, x2, y2, in place of `start` and `end`
        "class": str | int | float | None,
        "label": str | int | float | None,  # what many tools call the class; only in input
        "confidence": float,  # these two only in a posterior
        "n_labels": int,
    },
    total=False,
)
"""A place in a text or an image."""

Answer: TypeAlias = str | bool | int | float | list[float | str | Mark] | dict[str, float]


class Label(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """An input event: a label, a prediction, a retraction, gold, a ruling on an annotator, an item or a declaration.

    An annotator's labels of an item that differ in `sample` all stand. An `id` holds within its context or, given
    one, its `id_scope`.

    A label about two items has `left`, `right` and perhaps `prompt` in place of `item`.
    An item has `text`, `url` and `tags`, gold has `sampled`, and an exclusion has `since`. The declaration of a context
    has `settings`, `closed` and `if_unset`.
    """

    context: str | int | float | None = None
    item: str | int | float | None = None
    annotator: str | int | float | None = None
    label: Answer | msgspec.UnsetType | None = msgspec.UNSET
    op: Op = "label"
    time: str | int | float | None = None
    id: str | int | float | None = None
    backfill: bool = False
    left: str | int | float | None = None
    right: str | int | float | None = None
    prompt: str | int | float | None = None
    text: str | None = None
    url: str | None = None
    sampled: bool = False
    since: str | int | float | None = None
    settings: dict[str, Setting] | None = None
    closed: bool | None = None
    if_unset: bool = False
    sample: str | int | float | None = None
    id_scope: str | int | float | None = None
    tags: dict[str, str | bool | int | float | None] | None = None


class Rank(msgspec.Struct, gc=False):
    """The ranks that a compared candidate could have, at 90%. The best is 1."""

    low: int
    high: int


class Posterior(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """One item's likeliest answer, and how uncertain it is.

    `type` is its label type, and is left out only in what release 0.1.0 wrote. Where labels name classes it has
    `confidence`, `probabilities` and `votes`, and also `mean`, the expected level, if they are ordered. `other` is the
    probability left for classes that are unlisted or not yet seen. A `label` that is made of numbers has `stddev`
    instead, and a compared candidate's also has `rank`. Any other has only `confidence` and, if it is a list of marks,
    the likeliest candidates that were `dropped` from it.
    """

    context: str
    item: str
    type: LabelType | None = None
    label: str | float | list[float | Mark]
    confidence: float | None = None
    probabilities: dict[str, float] | None = None
    other: float | None = None
    votes: dict[str, int] | None = None
    mean: float | None = None
    stddev: float | list[float] | None = None
    rank: Rank | None = None
    n_labels: int
    status: Status
    flags: tuple[Literal["gold", "against_vote"], ...]
    revision: int
    time: str
    dropped: list[Mark] | None = None


class Tombstone(msgspec.Struct, kw_only=True, gc=False):
    """An item has nothing left, or no longer has the status that a subscriber asked for.

    On Kafka this is a record with no value.
    """

    context: str
    item: str
    deleted: Literal[True] = True
    revision: int


class Estimate(msgspec.Struct, gc=False):
    """A probability, with its 90% credible interval."""

    mean: float
    low: float
    high: float


class Rate(msgspec.Struct, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """The share of items that have a class. It has a 90% interval only where an audit has corrected it."""

    mean: float
    low: float | None = None
    high: float | None = None


class AnnotatorCard(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """An annotator's scorecard: in one context or, where `context` is null, over all of them.

    `trust` runs from 0 to 1 and is the same on all of an annotator's cards. `accuracy` is the chance of a right
    answer, and `expertise` that chance for each true class. `n_gold` counts labels on gold items, and `gold_accuracy`
    is the share of those that were right. `recent_accuracy` is that of their latest labels, and `drifted_since` is
    when they changed. Where labels are numbers it has `bias` and `noise`, in the context's units. `consistency` is how
    often two of their samples of one item agree. `side_bias` is the log odds by which they favour the `left` of two
    sides. `duplicate_of` names the near-copies of an annotator who is flagged `duplicate`. `precision` is the share of
    their marks that are real, and `recall` the share of what is there that they mark.
    """

    annotator: str
    context: str | None
    trust: float
    n_labels: int
    n_skips: int
    n_gold: int | None = None
    accuracy: Estimate | None = None
    gold_accuracy: Estimate | None = None
    recent_accuracy: Estimate | None = None
    drifted_since: str | None = None
    expertise: dict[str, Estimate] | None = None
    bias: float | list[float] | None = None
    noise: float | list[float] | None = None
    consistency: float | None = None
    side_bias: float | None = None
    duplicate_of: list[str] | None = None
    flags: tuple[AnnotatorFlag, ...]
    time: str
    precision: Estimate | None = None
    recall: Estimate | None = None


class Calibration(msgspec.Struct, kw_only=True, gc=False):
    """How the probabilities of gold items, worked out without their own gold, compare with it."""

    n_items: int
    accuracy: float
    log_loss: float
    ece: float


class ContextCard(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """A context's summary.

    `difficulty` is the expected share of wrong labels or, for numbers, the noise's share of the labels'
    variance. `agreement` is the chance that two labels of one item name the same class. `n_ignored` counts
    labels that do not fit the context's type, classes or dimensions. `n_components` counts the sets of items
    that labels with sides connect; scores from different sets cannot be compared.

    `alpha` is Krippendorff's. `rates` has the share of items that truly have each class, and `rates_corrected` says
    whether audits cover enough of the items to correct it. `n_unaudited` counts the items with no gold that no audit
    covers, and `n_unlabelled` those that are known but have no posterior. An option's card names its `question`.
    """

    context: str
    type: LabelType
    n_items: int
    n_labels: int
    n_skips: int
    n_ignored: int
    n_annotators: int
    n_gold: int
    n_sampled: int | None = None
    n_unaudited: int | None = None
    n_predictions: int | None = None
    n_unlabelled: int | None = None
    statuses: dict[Status, int]
    difficulty: float | None = None
    agreement: float | None = None
    alpha: float | None = None
    class_balance: dict[str, float] | None = None
    rates: dict[str, Rate] | None = None
    rates_corrected: bool | None = None
    calibration: Calibration | None = None
    n_components: int | None = None
    settings: dict[str, Any] | None = None
    closed: bool | None = None
    converged: bool
    time: str
    question: str | None = None


class Suggestion(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """An item worth giving to an annotator, or two as `left` and `right`.

    `gain` is the information expected from their label, in bits.
    """

    context: str
    item: str | None = None
    left: str | None = None
    right: str | None = None
    text: str | None = None
    url: str | None = None
    gain: float


class AuditItem(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """An item drawn at random, to be answered with sampled gold."""

    context: str
    item: str
    text: str | None = None
    url: str | None = None
    tags: dict[str, str] | None = None


class RatesByTag(msgspec.Struct, kw_only=True):
    """A context's rates for each value of the tag `by`, over its labelled items that have that value.

    The counts are by value too: of its items, those that are audited, and those with no gold that no audit covers.
    """

    context: str
    by: str
    rates: dict[str, dict[str, Rate]]
    n_items: dict[str, int]
    n_sampled: dict[str, int]
    n_unaudited: dict[str, int]


class Interval(msgspec.Struct, gc=False):
    """An estimate, and the ends of its 90% interval."""

    mean: float
    low: float
    high: float


class Side(msgspec.Struct, gc=False):
    """One side of a difference: its items, how many of them are audited, and their rate or mean by the judges alone."""

    n_items: int
    n_sampled: int
    judged: float


class Difference(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """The rate of `label`, or else the mean, where the tag `by` is `b`, less that where it is `a`.

    `judged` is what the labels alone say. With an audit, `mean`, `low` and `high` are the truth at 90%, when read once.
    `anytime` holds the truth at every reading, with a chance of 90%, and the `verdict` names the higher side once that
    leaves out 0. `n_to_decide` estimates how many more of the two sides' items must be audited for one.
    `n_unpaired` counts the items that are left out for having no partner, and `n_unaudited` those that no audit covers.
    `conclusion` and `advice` say all this in sentences, for people.
    """

    context: str
    label: str | None = None
    by: str
    a: str
    b: str
    pair_by: str | None = None
    judged: Interval
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    anytime: Interval | None = None
    verdict: Literal["a", "b", "undecided"]
    n_to_decide: int | None = None
    of_a: Side
    of_b: Side
    n_pairs: int | None = None
    n_unpaired: int
    n_unaudited: int
    conclusion: str
    advice: list[str]


class Compacted(msgspec.Struct):
    """How many events the journal had before a compaction, and how many replace them."""

    before: int
    after: int


class Rejection(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """A message, or one element of an array, that was refused.

    `source` is a topic, a file or `http`. `index` is the place in an array, from 0; `line` is the line of a
    file, from 1; `payload` is what was refused, as text. `key` and `headers` are a Kafka record's, as text.
    """

    reason: str
    source: str
    partition: int | None = None
    offset: int | None = None
    index: int | None = None
    line: int | None = None
    payload: str | None = None
    key: str | None = None
    headers: dict[str, str | None] | None = None


class Departure(NamedTuple):
    """A posterior whose item has left a status. `former` is `None` if it could have been any."""

    posterior: Posterior
    former: Status | None


def in_sending_order(listed: Callable[[ListedOp], Iterable[Label]]) -> Iterator[Label]:
    """Yield a full export in an order in which it can be sent again: settings first, and closings last."""
    closings = []
    for op in get_args(ListedOp):
        for message in listed(op):
            if message.closed:
                closings.append(Label(op="context", context=message.context, closed=True))
                message.closed = None
            yield message
    yield from closings


def tombstone_of(update: Posterior | Tombstone) -> Tombstone:
    """Return the tombstone that tells a subscriber to drop the item of an update."""
    return Tombstone(context=update.context, item=update.item, revision=update.revision)


def is_wanted(update: Posterior | Tombstone, contexts: Container[str] | None, status: Status | None) -> bool:
    """Tell whether an update passes a subscriber's filters. A tombstone has no status, and passes any."""
    is_in_contexts = contexts is None or update.context in contexts
    return is_in_contexts and (isinstance(update, Tombstone) or status in (None, update.status))


def record_key(*names: str) -> bytes:
    """Return the Kafka key of a published record.

    >>> record_key("anger", "h594")
    b'["anger","h594"]'
    """
    return msgspec.json.encode(names)
