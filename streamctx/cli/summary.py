"""What `aggregate` prints when it is done: counts, and warnings about results that may mislead."""

from itertools import islice

from streamctx.cli.terminal import say
from streamctx.engine import Engine
from streamctx.files.layouts.sides import SideColumns, side_columns
from streamctx.files.report import count

_MOST_WARNINGS = 5


def print_summary(engine: Engine, n_read: int) -> None:
    """Print what became of the `n_read` labels and predictions that an engine was given, and any warnings."""
    stats = engine.stats.counts()
    always = {"label": stats.labels, "item": stats.items, "annotator": stats.annotators, "context": stats.contexts}
    if_any = {"prediction": stats.predictions, "blank answer": stats.skips}
    counts = [count(number, noun) for noun, number in (always | if_any).items() if number or noun in always]
    if stats.ignored:
        counts.append(f"{stats.ignored:,} ignored for not having their context's vector length or classes")
    if (replaced := n_read - stats.labels - stats.predictions - stats.skips - stats.ignored) > 0:
        counts.append(f"{replaced:,} replaced by a later label or taken back")
    say(", ".join(counts))
    _warn_of_collapses(engine)
    warnings = (
        f"warning: context {context!r}: {warning}"
        for context, columns in sided_contexts(engine).items()
        for warning in filter(None, map(columns.warning, engine.cards.contexts(context)))
    )
    for line in islice(warnings, _MOST_WARNINGS):
        say(line)


def sided_contexts(engine: Engine) -> dict[str, SideColumns]:
    """Return the contexts in use whose label type has sides, each with that type's `COLUMNS`."""
    contexts = engine.contexts.in_use() if engine.settings.may_have_sides else []
    return {name: columns for name in contexts if (columns := side_columns(engine.settings.for_context(name)))}


def _warn_of_collapses(engine: Engine) -> None:
    collapses = engine.stats.collapses()
    for collapse in collapses[:_MOST_WARNINGS]:
        say(
            f"warning: context {collapse.context!r}: {collapse.item_share:.1%} of the results are {collapse.label!r}, "
            f"but only {collapse.vote_share:.1%} of the labels are; check some by hand, or compare with --model vote"
        )
    if len(collapses) > _MOST_WARNINGS:
        say(f"warning: the same goes for {count(len(collapses) - _MOST_WARNINGS, 'other context')}")
