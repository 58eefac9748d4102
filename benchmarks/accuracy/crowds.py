"""Simulated crowds, for what the public sets cannot show: many classes, and annotators whose role is known."""

from dataclasses import replace
from statistics import fmean

import numpy as np

from benchmarks.accuracy import real
from benchmarks.cases import label_events, simulated
from benchmarks.fitting import fit, scores_of, vote_accuracy
from benchmarks.report import Report, with_error
from streamctx.core.events import Column
from streamctx.simulation import Crowd, Design, Role

ITEMS = 2000  # of a crowd with many classes
REAL = Design()  # the crowd that gives real values

_CLASSES = (100, 1000)
_LABELS_AN_ITEM = (3, 5)
_HISTORY = Design(labels=15_000, contexts=10, skew=0)  # 300 labels from each of 50 annotators
_LABELS_EACH = (30, 100, 300)
_FLAGS = ("spam", "inverted")
_STRANGER = "stranger"


def many_classes(report: Report, seeds: int) -> None:
    """Set the default model against the vote."""
    rows = []
    for classes in _CLASSES:
        for labels in _LABELS_AN_ITEM:
            design = Design(labels=ITEMS * labels, labels_per_item=labels, contexts=1, classes=classes)
            cases = [simulated(Crowd(replace(design, seed=seed))) for seed in range(seeds)]
            scores, vote = list(map(scores_of, cases)), np.array(list(map(vote_accuracy, cases)))
            ours, ece = np.array([(found.accuracy, found.ece) for found in scores]).T
            rows.append([f"{classes:,}", labels, fmean(ours), fmean(vote), with_error(ours - vote), fmean(ece)])
    report.table("many-classes", ["Classes", "Labels an item", "robust", "vote", "Lead", "ECE"], rows)


def first_labels(seed: int, *, share_trust: bool) -> dict[str, float]:
    """Return the probability given to an annotator's first label, each in a new context of its own, by their role."""
    crowd = Crowd(replace(_HISTORY, seed=seed))
    engine = fit(simulated(crowd), share_trust=share_trust)
    roles = {f"a{number}": Role(role).name.lower() for number, role in enumerate(crowd.role)} | {_STRANGER: _STRANGER}
    names, answer = Column.of(list(roles)), crowd.class_names[0]
    engine.apply(label_events(names, Column.full("new", len(roles)), names, Column.full(answer, len(roles))))
    engine.converge()
    believed = {p.context: (p.probabilities or {})[answer] for p in engine.posteriors.page(item="new")[0]}
    return {role: fmean(believed[name] for name in roles if roles[name] == role) for role in set(roles.values())}


def transfer(report: Report, seeds: int) -> None:
    """Show what is believed of a lone label from someone known only in other contexts."""
    roles, rows = [_STRANGER, *(role.name.lower() for role in Role)], []
    for shared in (True, False):
        runs = [first_labels(seed, share_trust=shared) for seed in range(seeds)]
        rows.append(["shared" if shared else "not shared", *(fmean(run[role] for run in runs) for role in roles)])
    report.table("first-label", ["Trust", *map(str.capitalize, roles)], rows)


def flags(report: Report, seeds: int) -> None:
    """Show the share of each role that is flagged, as annotators give more labels."""
    rows = []
    for labels in _LABELS_EACH:
        found: dict[Role, list[tuple[str, ...]]] = {role: [] for role in Role}
        for seed in range(seeds):
            crowd = Crowd(Design(labels=labels * Design.annotators, skew=0, seed=seed))
            for card in fit(simulated(crowd)).cards.annotators():
                found[Role(crowd.role[int(card.annotator.removeprefix("a"))])].append(card.flags)
        shares = (fmean(flag in given for given in found[role]) for role in Role for flag in _FLAGS)
        rows.append([labels, *(f"{share:.0%}" for share in shares)])
    titles = (f"{role.name.capitalize()}: `{flag}`" for role in Role for flag in _FLAGS)
    report.table("flags", ["Labels each", *titles], rows)


def real_values(report: Report) -> None:
    """Score crowds whose errors are independent, as the model assumes."""
    designs = (replace(REAL, type="scalar"), replace(REAL, type="vector"))
    real.show(report, "real-simulated", {d.type: [replace(simulated(Crowd(d)), name=d.type)] for d in designs})
