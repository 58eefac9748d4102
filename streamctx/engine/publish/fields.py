"""Convert between messages and columns, which hold a list of values for each field."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter

from msgspec import Struct

from streamctx.core.messages import Posterior
from streamctx.inference.protocols import Fields

_REQUIRED = ("context", "item", "label", "n_labels", "status", "flags", "revision", "time")


def set_fields(messages: Sequence[object], fields: Fields) -> None:
    """Give each message its own values for some fields."""
    for name, values in fields.items():
        deque(map(setattr, messages, repeat(name), values), maxlen=0)  # runs the loop in C


def columns_of(messages: Sequence[Struct]) -> Fields:
    """Return a column for each field of some messages, which are of one class and number at least one."""
    return {name: list(map(attrgetter(name), messages)) for name in messages[0].__struct_fields__}


def posteriors_of(columns: Fields) -> list[Posterior]:
    """Return a posterior for each row. An optional field that has no column keeps its default."""
    rows = zip(*(columns.get(name, ()) for name in _REQUIRED), strict=True)
    posteriors = [
        Posterior(
            context=context,
            item=item,
            label=label,
            n_labels=n_labels,
            status=status,
            flags=flags,
            revision=revision,
            time=time,
        )
        for context, item, label, n_labels, status, flags, revision, time in rows
    ]
    set_fields(posteriors, {name: values for name, values in columns.items() if name not in _REQUIRED})
    return posteriors
