"""Turns items' parameters into posterior messages."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from streamctx.arrays import Bools, Floats, Ints, get, groups
from streamctx.engine.decisions import STATUSES
from streamctx.engine.publishing import Publisher
from streamctx.messages import Posterior
from streamctx.model.dense import FLOOR, TIE
from streamctx.model.sparse import PUBLISHED
from streamctx.state.bank import Bank
from streamctx.state.fit import LISTED_CLASSES, Fit

Flags: TypeAlias = tuple[Literal["gold", "against_vote"], ...]

_FLAGS: tuple[Flags, ...] = ((), ("gold",), ("against_vote",), ("gold", "against_vote"))
_LIKELIEST = 20  # classes listed where a context has too many to list them all
_DECIMALS = 6


def posteriors(fit: Fit, publisher: Publisher, items: Ints, time: str) -> list[Posterior]:
    """Return the posteriors of those items that have one, in the order given."""
    publisher.review()
    made, order = list[Posterior](), list[Ints]()
    for bank, some in fit.items_by_bank(items):
        flags = (bank.places.items.gold[some] > 0) + 2 * against_vote(bank, some)
        columns = (bank.places.items.labels[some], publisher.status[some], flags, publisher.revision[some])
        messages = [
            Posterior(
                context=context,
                item=item,
                label="",
                n_labels=labels,
                status=STATUSES[status],
                flags=_FLAGS[flag],
                revision=revision,
                time=time,
            )
            for context, item, labels, status, flag, revision in zip(
                *fit.graph.item_keys(some), *(column.tolist() for column in columns), strict=True
            )
        ]
        # Gold and the plain vote are the only beliefs that may be exactly 0 or 1.
        floor = np.where(flags & 1, 0, FLOOR * (fit.settings.model != "vote"))
        {"dense": _fill_dense, "sparse": _fill_sparse, "real": _fill_real}[bank.model.form](bank, some, messages, floor)
        made += messages
        order.append(some)
    if len(order) > 1:
        by_item = dict(zip(np.concatenate(order).tolist(), made, strict=True))
        return [by_item[item] for item in items.tolist() if item in by_item]
    return made


def against_vote(bank: Bank, items: Ints) -> Bools:
    """Tell which items have a label that differs from their annotators' unanimous answer."""
    places, against = bank.places.items, np.zeros(len(items), bool)
    if bank.dense:
        votes, labels = get(bank.items.votes, places.slot[items]), places.labels[items]
        against = (labels > 0) & (votes.max(axis=0) == labels) & (votes[_top(bank, items), np.arange(len(items))] == 0)
    elif bank.model.form == "sparse":
        batch = bank.batch(items)
        tags = bank.label_rows.value[0, bank.places.labels.slot[batch.labels]]
        _, one = groups(tags, batch.owner)
        owner = batch.owner[one]
        against[owner] = (np.bincount(owner)[owner] == 1) & (tags[one] != places.top[items][owner])
    return against


def _top(bank: Bank, items: Ints) -> Ints:
    """Return the place of dense items' labels, which is never that of the class not yet seen."""
    top: Ints = np.minimum(
        bank.places.items.top[items], bank.places.contexts.classes[bank.graph.items.context[items]] - 1
    )
    return top


def _rounded(belief: Floats, floor: Floats) -> Floats:
    """Make tied classes equal, and round so that the probabilities still sum to 1."""
    tied = belief >= belief.max(axis=0) - TIE
    ties = tied.sum(axis=0)
    shown = np.maximum(np.where(tied, (belief * tied).sum(axis=0) / ties, belief).round(_DECIMALS), floor)
    rounded: Floats = (shown + tied * (ties == 1) * (1 - shown.sum(axis=0))).round(_DECIMALS)
    return rounded


@lru_cache(maxsize=4096)
def _votes(names: tuple[str, ...], *votes: int) -> dict[str, int]:
    return {name: count for name, count in zip(names, votes, strict=False) if count}


def _fill_dense(bank: Bank, items: Ints, messages: list[Posterior], floor: Floats) -> None:
    slots, contexts = bank.places.items.slot[items], bank.graph.items.context[items].tolist()
    names_of = {context: bank.labels.answers.layout(context).names for context in set(contexts)}
    names = list(map(names_of.__getitem__, contexts))
    beliefs = zip(*_rounded(get(bank.items.belief, slots), floor).tolist(), strict=True)
    votes = map(_votes, names, *get(bank.items.votes, slots).tolist())
    for message, classes, top, belief, vote in zip(
        messages, names, _top(bank, items).tolist(), beliefs, votes, strict=True
    ):
        message.label, message.confidence, message.votes = classes[top], belief[top], vote.copy()
        message.probabilities = dict(zip(classes, belief))  # noqa: B905 (a lone class leaves out the one not yet seen)
        if len(classes) == 1 and belief[1]:
            message.other = belief[1]


def _answers(bank: Bank, items: Ints) -> Iterator[list[tuple[int, int, float]]]:
    """Yield each sparse item's (tag, votes, probability) for the classes that were given."""
    batch = bank.batch(items)
    rows = bank.places.labels.slot[batch.labels]
    tags = bank.label_rows.value[0, rows].astype(np.int64)
    group, one = groups(tags, batch.owner)
    probability = bank.label_rows.share[PUBLISHED, rows[one]]
    answers = list(zip(tags[one].tolist(), np.bincount(group).tolist(), probability.tolist(), strict=True))
    for first, last in pairwise(batch.owner[one].searchsorted(np.arange(len(items) + 1)).tolist()):
        yield answers[first:last]


def _fill_sparse(bank: Bank, items: Ints, messages: list[Posterior], floor: Floats) -> None:
    columns = (bank.graph.items.context[items], bank.places.items.top[items], floor)
    for message, answers, context, top, least in zip(
        messages, _answers(bank, items), *(column.tolist() for column in columns), strict=True
    ):
        layout = bank.labels.answers.layout(context)
        name, best = layout.name_of_tag, max((p for _, _, p in answers), default=0.0)
        tied = [p for _, _, p in answers if p >= best - TIE]
        given = {name[tag]: sum(tied) / len(tied) if p >= best - TIE else p for tag, _, p in answers}
        if "gold" in message.flags:
            given = {name[top]: 1.0}
        listed = dict(sorted(given.items(), key=lambda entry: (-entry[1], entry[0]))[:LISTED_CLASSES])
        rest = max(1 - sum(listed.values()), 0.0)
        if len(layout.names) <= LISTED_CLASSES:
            each = rest / max(len(layout.names) - len(listed), 1)
            listed = {known: listed.get(known, each) for known in layout.names}
        else:
            listed = {
                known: p for place, (known, p) in enumerate(listed.items()) if place < _LIKELIEST or known == name[top]
            }
            message.other = max(round(1 - sum(listed.values()), _DECIMALS), least) or None
        message.probabilities = {known: min(max(round(p, _DECIMALS), least), 1 - least) for known, p in listed.items()}
        message.label, message.confidence = name[top], message.probabilities.get(name[top], round(best, _DECIMALS))
        message.votes = dict(sorted((name[tag], votes) for tag, votes, _ in answers))


def _fill_real(bank: Bank, items: Ints, messages: list[Posterior], _floor: Floats) -> None:
    width, settings = bank.model.sizes.width, bank.graph.settings
    beliefs = get(bank.items.belief, bank.places.items.slot[items]).T.tolist()
    for message, belief, context in zip(messages, beliefs, bank.graph.items.context[items].tolist(), strict=True):
        scalar = settings[context].type == "scalar"
        message.label, message.stddev = belief if scalar else (belief[:width], belief[width:])
