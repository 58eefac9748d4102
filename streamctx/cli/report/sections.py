"""The sections of a report: a difference, rates, a leaderboard and the judges."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from xml.etree.ElementTree import Element

from msgspec.structs import astuple

from streamctx.cli.report.markup import Child, element, name, note, section, table
from streamctx.cli.report.plots import Axis
from streamctx.core.fields import listed, shown
from streamctx.core.messages import (
    AnnotatorCard,
    ContextCard,
    Difference,
    Estimate,
    Interval,
    Posterior,
    Rate,
    RatesByTag,
    Side,
)
from streamctx.engine.tags import wording
from streamctx.files.report import count

_MOST_ROWS = 100
_STRONG_SIDE_BIAS = 0.4  # in log odds: of two equal sides, one wins 60% of the time
_LOW_CONSISTENCY = 0.8


def _percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def _share_axis(estimates: Sequence[Estimate | Rate]) -> Axis:
    ends = [end for each in estimates for end in (each.mean, each.low, each.high) if end is not None]
    return Axis.around(min(ends, default=0), max(ends, default=1), lambda tick: f"{tick:.0%}", least_step=0.01)


def _share(estimate: Estimate | Rate | None) -> Child:
    if estimate is None or estimate.low is None or estimate.high is None:
        return None if estimate is None else _percent(estimate.mean)
    ends = f" {_percent(estimate.low)} to {_percent(estimate.high)}"
    return [_percent(estimate.mean), element("span", ends, class_="muted")]


def _left_out(total: int, noun: str) -> Child:
    return note(f"Only the first {_MOST_ROWS} of {count(total, noun)} are shown.") if total > _MOST_ROWS else None


def of_difference(difference: Difference) -> Element:
    """Return the verdict, a plot of the intervals behind it, and the next step."""
    spell, rows = partial(wording.amount, difference), [("The judges alone", difference.judged, "uncorrected")]
    if difference.mean is not None and difference.low is not None and difference.high is not None:
        rows.append(("Corrected by the audit", Interval(difference.mean, difference.low, difference.high), ""))
    if difference.anytime:
        rows.append(("At every reading, for the verdict", difference.anytime, ""))
    axis = Axis.around(min(0, *(row[1].low for row in rows)), max(0, *(row[1].high for row in rows)), spell)
    plotted: Iterator[list[Child]] = (
        [
            title,
            spell(own.mean) + wording.unit(difference),
            f"{spell(own.low)} to {spell(own.high)}",
            axis.interval(own.mean, own.low, own.high, tone),
        ]
        for title, own, tone in rows
    )

    def side(value: str, own: Side) -> str:
        judged = f"{own.judged:g}" if difference.label is None else _percent(own.judged)
        return (
            f"{shown(value)} has {count(own.n_items, 'item')}, {own.n_sampled:,} audited, and {judged} by the judges."
        )

    pairs = f" They share {difference.n_pairs:,} values of {shown(difference.pair_by)}." if difference.n_pairs else ""
    return section(
        "difference",
        [name(difference.b), " against ", name(difference.a), f": the {wording.subject(difference)}"],
        element("p", difference.conclusion, class_=f"verdict {'undecided' * (difference.verdict == 'undecided')}"),
        table(["", "Difference", "90% interval", axis.labels()], plotted),
        note(side(difference.a, difference.of_a), " ", side(difference.b, difference.of_b), pairs),
        element("h4", "What to do next"),
        (element("p", line) for line in difference.advice),
    )


def _rates_table(titles: Sequence[Child], rows: Sequence[tuple[Sequence[Child], Rate]]) -> list[Child]:
    axis = _share_axis([rate for _, rate in rows[:_MOST_ROWS]])
    plotted = (
        [*cells, _share(rate), axis.interval(rate.mean, rate.low, rate.high, "uncorrected" * (rate.low is None))]
        for cells, rate in rows[:_MOST_ROWS]
    )
    is_corrected = [rate.low is not None for _, rate in rows]
    return [
        table([*titles, "Rate", axis.labels()], plotted),
        _left_out(len(rows), "rate"),
        note("A range is a 90% interval, from an audit of the same items.") if any(is_corrected) else None,
        None if all(is_corrected) else note("A rate with no range is only what the judges say. An audit corrects it."),
    ]


def of_rates(rates: Mapping[str, Rate]) -> Element:
    """Return the rates of all of a context's items."""
    return section("rates", "Rates", _rates_table(["Class"], [([name(each)], rate) for each, rate in rates.items()]))


def of_rates_by_tag(found: RatesByTag) -> Element:
    """Return each class's rate for each value of a tag."""
    classes = next(iter(found.rates.values()))
    rows: list[tuple[Sequence[Child], Rate]] = [
        ([name(each), name(value), f"{found.n_items[value]:,}", f"{found.n_sampled[value]:,}"], rates[each])
        for each in classes
        for value, rates in found.rates.items()
    ]
    return section(
        "rates", ["Rates by ", name(found.by)], _rates_table(["Class", name(found.by), "Items", "Audited"], rows)
    )


def of_ranking(ranking: Sequence[Posterior], card: ContextCard) -> Element:
    """Return the leaderboard, with the ranks that each candidate could have."""
    ranked = [(each, each.rank) for each in ranking if each.rank]
    last = max(len(ranked[:_MOST_ROWS]), *(rank.high for _, rank in ranked[:_MOST_ROWS]))
    axis = Axis.around(1, last, lambda tick: f"{tick:g}" if tick else "", least_step=1)
    rows: Iterator[list[Child]] = (
        [
            name(each.item),
            f"{each.label:+.2f} ± {each.stddev:.2f}",
            f"{each.n_labels:,}",
            f"{rank.low} to {rank.high}" if rank.low < rank.high else str(rank.low),
            axis.interval(place, rank.low, rank.high),
        ]
        for place, (each, rank) in enumerate(ranked[:_MOST_ROWS], 1)
    )
    leaders = [each.item for each, rank in ranked if rank.low == 1]
    if (card.n_components or 1) > 1:
        verdict = f"No label connects {card.n_components} sets of these candidates, so ranks mean nothing across them."
    elif len(leaders) == 1:
        verdict = f"By the judges, {shown(leaders[0])} is first."
    else:
        verdict = f"By the judges, any of {listed(leaders, 5)} could be first. More labels of those would tell."
    return section(
        "leaderboard",
        "Leaderboard",
        element("p", verdict, class_="verdict undecided"),
        table(["Candidate", "Score", "Labels", "Rank, at 90%", axis.labels()], rows),
        _left_out(len(ranked), "candidate"),
        note("Scores are log odds. They allow for a judge's side bias, and not for a taste that all judges share."),
    )


def of_judges(cards: Sequence[AnnotatorCard]) -> Element:
    """Return the busiest judges' cards, with the columns that any of them has."""
    busiest = sorted(cards, key=lambda card: (-card.n_labels, card.annotator))[:_MOST_ROWS]
    axis = _share_axis([card.accuracy for card in busiest if card.accuracy])
    columns: list[tuple[Child, Callable[[AnnotatorCard], Child]]] = [
        ("Judge", lambda card: name(card.annotator)),
        ("Labels", lambda card: f"{card.n_labels:,}"),
        ("Accuracy", lambda card: _share(card.accuracy)),
        (axis.labels(), lambda card: axis.interval(*astuple(card.accuracy)) if card.accuracy else None),
        ("On gold", lambda card: _percent(card.gold_accuracy.mean) if card.gold_accuracy else None),
        ("Bias", lambda card: f"{card.bias:+.3g}" if isinstance(card.bias, float) else None),
        ("Noise", lambda card: f"{card.noise:.3g}" if isinstance(card.noise, float) else None),
        ("Side bias", lambda card: None if card.side_bias is None else f"{card.side_bias:+.2f}"),
        ("Consistency", lambda card: None if card.consistency is None else _percent(card.consistency)),
        ("Copies", lambda card: listed(card.duplicate_of, 3) if card.duplicate_of else None),
        ("Flags", lambda card: ", ".join(card.flags) or None),
    ]
    columns = [(title, cell) for title, cell in columns if any(cell(card) is not None for card in busiest)]
    return section(
        "judges",
        "Judges",
        (element("p", line) for line in _advice_on_judges(cards)),
        table([title for title, _ in columns], ([cell(card) for _, cell in columns] for card in busiest)),
        _left_out(len(cards), "judge"),
    )


def _advice_on_judges(cards: Sequence[AnnotatorCard]) -> Iterator[str]:
    findings: dict[str, Callable[[AnnotatorCard], object]] = {
        "No better than chance, or inverted: {}. Check their prompts, or exclude them.": (
            lambda card: {"spam", "inverted"} & {*card.flags}
        ),
        "Near-copies of another judge: {}. Their agreement is no evidence, so declare them as one group.": (
            lambda card: card.duplicate_of
        ),
        "Favouring one side: {}. Ask them in both orders.": lambda card: abs(card.side_bias or 0) > _STRONG_SIDE_BIAS,
        "Often changing their answer when asked again: {}. Ask them several times, as samples.": (
            lambda card: card.consistency is not None and card.consistency < _LOW_CONSISTENCY
        ),
    }
    for sentence, applies in findings.items():
        if names := [card.annotator for card in cards if applies(card)]:
            yield sentence.format(listed(names, 5))
