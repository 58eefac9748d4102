"""Say in plain words what may be concluded from a difference, and what to do next."""

from streamctx.core.fields import shown
from streamctx.core.messages import Difference


def amount(difference: Difference, value: float) -> str:
    """Spell a difference with its sign: of rates, in percentage points."""
    return f"{value:+.3g}" if difference.label is None else f"{100 * value:+.1f}"


def unit(difference: Difference) -> str:
    return "" if difference.label is None else " points"


def subject(difference: Difference) -> str:
    """Name what differs."""
    return "mean" if difference.label is None else f"rate of {shown(difference.label)}"


def _with_interval(difference: Difference, mean: float, low: float, high: float) -> str:
    mean_text, low_text, high_text = (amount(difference, value) for value in (mean, low, high))
    return f"{mean_text}{unit(difference)} (90% interval {low_text} to {high_text})"


def conclusion(difference: Difference) -> str:
    """Return the verdict and the figure behind it."""
    a, b, judged = shown(difference.a), shown(difference.b), difference.judged
    if difference.mean is None or difference.low is None or difference.high is None:
        figure = _with_interval(difference, judged.mean, judged.low, judged.high)
        return (
            f"There is no verdict without an audit of both {a} and {b}. By the judges alone, the {subject(difference)} "
            f"of {b} less that of {a} is {figure}, but judges can favour one of two equal systems."
        )
    verdict = {
        "a": f"{a} has a higher {subject(difference)} than {b}.",
        "b": f"{b} has a higher {subject(difference)} than {a}.",
        "undecided": f"It is undecided whether {a} or {b} has the higher {subject(difference)}.",
    }[difference.verdict]
    figure = _with_interval(difference, difference.mean, difference.low, difference.high)
    return f"{verdict} Corrected by the audit, {b} less {a} is {figure}."


def advice(difference: Difference) -> list[str]:
    """Return the next step, and then what bears on the reading."""
    lines, judged = [_next_step(difference)], difference.judged
    if difference.low is not None and difference.high is not None:
        if difference.verdict == "undecided" and not difference.low <= 0 <= difference.high:
            lines.append(
                "The 90% interval leaves out 0, but that is no verdict: read again and again as an audit grows, it "
                "often does so by chance."
            )
        if judged.low > difference.high or judged.high < difference.low:
            favoured = shown(difference.b if judged.low > difference.high else difference.a)
            lines.append(
                f"The judges alone say {amount(difference, judged.mean)}{unit(difference)}, which puts {favoured} "
                "higher than the audit bears out."
            )
        if difference.n_unaudited:
            lines.append(
                f"No audit covers the latest {difference.n_unaudited:,} of the items, so the intervals allow those to "
                "have any value. A further audit goes to them first."
            )
    if difference.n_unpaired:
        lines.append(
            f"{difference.n_unpaired:,} of the items are left out, as the other side has no labelled item with their "
            f"{shown(difference.pair_by)}."
        )
    return lines


def _next_step(difference: Difference) -> str:
    paired = f", paired by {shown(difference.pair_by)}" if difference.pair_by else ""
    if difference.verdict != "undecided":
        return "The verdict holds however often it has been read, so the audit can stop here."
    if difference.mean is None:
        if not (difference.of_a.n_sampled or difference.of_b.n_sampled):
            return f"Draw an audit of about 200 items{paired}, and have an expert answer all of them."
        cause = f"No audit covers {difference.n_unaudited:,} of the items"
        return f"{cause}. Draw a further one{paired}, which goes to the newer items first."
    if difference.n_to_decide:
        more = f"about {difference.n_to_decide:,} more of their items{paired}"
        return f"Audit {more}. If the estimate is right, that would decide it."
    if difference.anytime is None:
        return "A verdict needs a larger audit, and perhaps more items."
    low, high = (amount(difference, end) for end in (difference.anytime.low, difference.anytime.high))
    return (
        f"The difference lies from {low} to {high}{unit(difference)}. Stop if that is too small to matter. Otherwise "
        "audit more, and add items: at the present estimate, even an audit of all of these would not decide it."
    )
