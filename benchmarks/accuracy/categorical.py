"""Categorical cases: beside the peers, as a stream, with classes undeclared, and with trust kept apart."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from benchmarks.accuracy.peers import Figures, read_peers
from benchmarks.cases import Case, load_group
from benchmarks.fitting import Posteriors, fit, published, score, smoothed_vote
from benchmarks.report import Report, signed
from streamctx.labeltypes.categorical.metrics import class_scores

STREAM = 100
"""Labels to a sweep, when a case is fed as a stream."""

_STREAMED: dict[str, Any] = {"stream": STREAM}
_UNDECLARED: dict[str, Any] = {"classes": None}
_LOSS = 0.01  # of accuracy: a peer this far ahead is listed as having won


class Fits:
    """A case's posteriors under each setting, fitted when first asked for."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._fitted: dict[frozenset[tuple[str, Any]], Posteriors] = {}

    def posteriors(self, **settings: Any) -> Posteriors:
        """Return what the engine publishes."""
        if (key := frozenset(settings.items())) not in self._fitted:
            self._fitted[key] = published(fit(self.case, **settings))
        return self._fitted[key]

    def figures(self, **settings: Any) -> Figures:
        """Score the gold items."""
        return Figures.of(score(self.case, self.posteriors(**settings)))

    def agreement(self, **settings: Any) -> float:
        """Return the share of all items that get the same label as with the defaults."""
        other = self.posteriors(**settings)
        return fmean(posterior.label == other[key].label for key, posterior in self.posteriors().items())


def mean(figures: list[Figures]) -> Figures:
    """Average over cases, each counting alike."""
    return Figures(*map(fmean, zip(*figures, strict=True)))


def mean_of(cases: list[Fits], **settings: Any) -> Figures:
    """Average the cases' scores under some settings."""
    return mean([fits.figures(**settings) for fits in cases])


@dataclass(frozen=True)
class Group:
    """The cases in one directory of the data."""

    name: str
    cases: list[Fits]
    peers: dict[str, list[Figures]]

    @classmethod
    def read(cls, data: Path, name: str) -> "Group":
        """Read the cases and their peers' scores."""
        cases = load_group(data / name)
        return cls(name, list(map(Fits, cases)), read_peers(data, name, [case.name for case in cases]))

    def figures(self, **settings: Any) -> list[Figures]:
        """Score each case."""
        return [fits.figures(**settings) for fits in self.cases]

    @cached_property
    def methods(self) -> dict[str, list[Figures]]:
        """Every method's scores, the default's first. The vote's probabilities are smoothed."""
        ours = {"robust": self.figures(), "vote": [Figures.of(smoothed_vote(fits.case)) for fits in self.cases]}
        return ours | self.peers | {"paper": self.figures(model="paper")}

    def worst_against_vote(self, figures: list[Figures]) -> float:
        """Return the least lead in accuracy over the vote, on any case."""
        return min(
            ours.accuracy - vote.accuracy for ours, vote in zip(figures, self.figures(model="vote"), strict=True)
        )


def against_peers(report: Report, groups: list[Group]) -> None:
    """Show the means, each case, and the cases on which another method is ahead."""
    report.table(
        "summary",
        ["Group", "Method", "Accuracy", "Log loss", "ECE", "Worst case against the vote"],
        (
            [group.name, method, *(f"{value:.4f}" for value in mean(figures)), signed(worst, 4)]
            for group in groups
            for method, figures in group.methods.items()
            for worst in [group.worst_against_vote(figures)]
        ),
    )
    losses = []
    for group in groups:
        rows = []
        for place, fits in enumerate(group.cases):
            case, ours = fits.case, fits.figures()
            accuracy = {method: figures[place].accuracy for method, figures in group.methods.items()}
            best = f"{max(accuracy.values()):.3f}"
            cells = [f"**{best}**" if f"{value:.3f}" == best else value for value in accuracy.values()]
            others = {
                method: figures[place].log_loss for method, figures in group.methods.items() if method != "robust"
            }
            rows.append([case.name, f"{len(case.gold):,}", *cells, ours.log_loss, others["vote"], min(others.values())])
            winner = max(("vote", *group.peers), key=accuracy.__getitem__)
            behind_the_vote = accuracy["vote"] > ours.accuracy + 1e-9 or others["vote"] < ours.log_loss
            if behind_the_vote or accuracy[winner] >= ours.accuracy + _LOSS:
                leads = [signed(ours.accuracy - accuracy[method]) for method in ("vote", winner)]
                losses.append(
                    [
                        f"{group.name}/{case.name}",
                        ours.accuracy,
                        leads[0],
                        winner,
                        leads[1],
                        signed(ours.log_loss - others["vote"]),
                    ]
                )
        header = ["Case", "Gold items", *group.methods, "Log loss", "The vote's", "Others' least"]
        report.table(f"cases-{group.name}", header, rows)
    header = ["Case", "Accuracy", "Against the vote", "Best peer", "Against it", "Log loss over the vote's"]
    report.table("losses", header, losses)


def reliability(report: Report, groups: list[Group]) -> None:
    """Plot accuracy against confidence, over the gold items of each group."""
    figure = Figure(figsize=(3.4 * len(groups), 3.6), layout="constrained")
    for group, axes in zip(groups, figure.subplots(1, len(groups), squeeze=False)[0], strict=True):
        axes.plot([0, 1], [0, 1], "--", color="0.6", linewidth=1)
        for settings, colour in (({"model": "vote"}, "black"), ({"model": "paper"}, "#e69f00"), ({}, "#c1272d")):
            answers = [
                (posteriors[key].probabilities or {}, str(truth))
                for fits in group.cases
                for posteriors in [fits.posteriors(**settings)]
                for key, truth in fits.case.gold.items()
            ]
            bins = class_scores(answers).bins
            points = [part.confidence for part in bins], [part.accuracy for part in bins]
            axes.plot(*points, color=colour, linewidth=1.2, label=settings.get("model", "robust"))
            areas = [6 + 400 * part.n_items / len(answers) for part in bins]
            axes.scatter(*points, areas, color=colour, alpha=0.6, clip_on=False)
        axes.set(
            title=group.name, xlabel="confidence", ylabel="share of items that are right", xlim=(0, 1), ylim=(0, 1)
        )
    figure.axes[0].legend(frameon=False, loc="upper left")
    report.plot("reliability", figure)


def arrival(report: Report, groups: list[Group]) -> None:
    """Show what changes when labels come as a stream, and when the classes have to be discovered."""

    def row(name: str, cases: list[Fits]) -> list[object]:
        cells: list[object] = [name, f"{mean_of(cases).accuracy:.4f}"]
        for settings in (_STREAMED, _UNDECLARED):
            agreement = min(fits.agreement(**settings) for fits in cases)
            cells += [f"{mean_of(cases, **settings).accuracy:.4f}", f"{agreement:.2%}"]
        return [*cells, signed(mean_of(cases, **_UNDECLARED).log_loss - mean_of(cases).log_loss)]

    header = ["Group", "Accuracy", "As a stream", "Same label", "Undeclared", "Same label", "Added log loss"]
    report.table("arrival", header, [row(group.name, group.cases) for group in groups])


def sharing(report: Report, groups: list[Group], mixed: Group) -> None:
    """Show the cases that have several contexts, with trust shared and not. Those of `mixed` differ in classes."""

    def row(name: str, cases: list[Fits], **settings: Any) -> list[object]:
        on, off = mean_of(cases, **settings), mean_of(cases, share_trust=False, **settings)
        accuracies = [f"{on.accuracy:.4f}", f"{off.accuracy:.4f}", signed(on.accuracy - off.accuracy, 4)]
        return [name, *accuracies, f"{mean_of(cases, model='vote').accuracy:.4f}", on.log_loss, off.log_loss]

    rows = []
    for group in groups:
        cases = [fits for fits in group.cases if len(set(fits.case.labels.context.values)) > 1]
        rows += [row(fits.case.name, [fits]) for fits in cases]
        if len(cases) > 1:
            rows.append(row(f"**{group.name}**", cases))
    rows += [row(fits.case.name, [fits], **_UNDECLARED) for fits in mixed.cases]
    header = ["Case", "Accuracy, shared", "Not shared", "Gain", "Vote", "Log loss, shared", "Not shared"]
    report.table("sharing", header, rows)
