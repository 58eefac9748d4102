"""Put a report's sections together as one page."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import tostring

from streamctx.cli.report import sections
from streamctx.cli.report.findings import Findings
from streamctx.cli.report.markup import Child, element, name, note, section
from streamctx.core.version import __version__
from streamctx.files.report import count

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def page(findings: Sequence[Findings], n_contexts: int) -> str:
    """Return the HTML for some of a project's `n_contexts`."""
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", "streamctx report"),
        element("style", (files(__package__) / "style.css").read_text("utf-8")),
    )
    is_part = len(findings) < n_contexts
    body = element(
        "body",
        element("h1", "Report"),
        note(f"Made by streamctx {__version__} at {findings[0].card.time[:16].replace('T', ' ')} UTC."),
        note(f"It has the {len(findings)} largest of {n_contexts:,} contexts; --context chooses.") if is_part else None,
        (element("article", _of_context(each)) for each in findings),
    )
    return "<!doctype html>\n" + tostring(element("html", head, body, lang="en"), "unicode", method="html") + "\n"


def _of_context(findings: Findings) -> Iterator[Child]:
    card = findings.card
    counts = count(card.n_items, "item"), count(card.n_labels, "label"), count(card.n_annotators, "judge")
    yield element("h2", name(card.context))
    yield note(f"{', '.join(counts)}; {card.n_sampled or 0:,} audited.")
    if not card.converged:
        yield note("The fit had yet to converge, so these figures may move a little.")
    for difference in findings.differences:
        yield _refusal("Difference", difference) if isinstance(difference, str) else sections.of_difference(difference)
    for rates in findings.rates:
        yield _refusal("Rates by tag", rates) if isinstance(rates, str) else sections.of_rates_by_tag(rates)
    if card.rates and not findings.rates:
        yield sections.of_rates(card.rates)
    if any(each.rank for each in findings.ranking):
        yield sections.of_ranking(findings.ranking, card)
    if findings.judges:
        yield sections.of_judges(findings.judges)


def _refusal(title: str, reason: str) -> Child:
    return section("refusal", title, element("p", f"Not shown: {reason}."))
