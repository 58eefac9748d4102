"""Gather what a report shows of one context."""

from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeVar

import msgspec

from streamctx.api.client import DaemonError
from streamctx.cli.project import Project
from streamctx.config.differences import Contrast
from streamctx.config.model import ContextSettings
from streamctx.core.messages import AnnotatorCard, ContextCard, Difference, Posterior, RatesByTag
from streamctx.engine.errors import QueryError

T = TypeVar("T")


@dataclass(frozen=True)
class Findings:
    """What is known of a context. Text in place of a result is the reason why there is none."""

    card: ContextCard
    differences: list[Difference | str]
    rates: list[RatesByTag | str]
    ranking: list[Posterior]
    judges: list[AnnotatorCard]

    @property
    def refusal(self) -> str | None:
        """Why the first thing that was asked by tag has no answer, if it has none."""
        asked = [*self.differences, *self.rates, f"a context of type {self.card.type} has no rates"]
        return asked[0] if isinstance(asked[0], str) else None


def findings_of(project: Project, card: ContextCard, by: str | None, contrast: Contrast | None) -> Findings:
    """Ask for the difference that is wanted, or else those that the context declares, and for rates by their tags."""
    context, settings = card.context, msgspec.convert(card.settings or {}, ContextSettings)
    contrasts = [contrast] if contrast else [] if by else list((settings.differences or {}).values())
    tags = [by] if by else list(dict.fromkeys(each.by for each in contrasts))
    return Findings(
        card=card,
        differences=[_or_reason(project.difference_of, context, each) for each in contrasts if not settings.has_sides],
        rates=[_or_reason(project.rates_by_tag, context, tag) for tag in tags if card.rates],
        ranking=project.ranking(context) if settings.has_sides else [],
        judges=project.annotators(context=context),
    )


def _or_reason(query: Callable[..., T], *arguments: object) -> T | str:
    try:
        return query(*arguments)
    except QueryError as error:
        return str(error)
    except DaemonError as error:
        if error.status != HTTPStatus.BAD_REQUEST:
            raise
        return str(error.reason)
