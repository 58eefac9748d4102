"""Small crowds whose every answer is a row of an array."""

import numpy as np

from tests.support.engines import gold, label, results


class Panel:
    """Items with a known truth, and the answers of named annotators to them. -1 is no answer."""

    def __init__(self, items, *, seed=0, balance=(0.5, 0.5), context="c"):
        self.rng, self.classes, self.context = np.random.default_rng(seed), len(balance), context
        self.truth = self.rng.choice(self.classes, items, p=balance)
        self.said = {}

    def add(self, name, accuracy, following=None):
        """Add someone who gives the truth, or another's answer, so often, and otherwise any other class."""
        source = self.truth if following is None else self.said[following]
        other = (source + self.rng.integers(1, self.classes, len(source))) % self.classes
        self.said[name] = np.where(self.rng.random(len(source)) < accuracy, source, other)
        return self

    def labels(self):
        return [
            label(str(item), name, int(answer), self.context)
            for name, answers in self.said.items()
            for item, answer in enumerate(answers)
            if answer >= 0
        ]

    def gold(self, items):
        return [gold(str(item), int(self.truth[item]), self.context) for item in items]

    def answers(self, engine):
        """Return the engine's label of each item, and -1 where it has none."""
        found = results(engine)
        keys = [(self.context, str(item)) for item in range(len(self.truth))]
        return np.array([int(found[key].label) if key in found else -1 for key in keys])

    def accuracy(self, engine, leaving_out=()):
        answers = self.answers(engine)
        scored = np.setdiff1d(np.flatnonzero(answers >= 0), leaving_out)
        return np.mean(answers[scored] == self.truth[scored])

    def votes(self):
        """Count each item's answers: (classes, items)."""
        return (np.array(list(self.said.values())) == np.arange(self.classes)[:, None, None]).sum(axis=1)

    def vote_accuracy(self, leaving_out=()):
        votes = self.votes()
        scored = np.setdiff1d(np.flatnonzero(votes.any(axis=0)), leaving_out)
        tied = votes == votes.max(axis=0)
        return np.mean((tied / tied.sum(axis=0))[self.truth[scored], scored])


def judges_with_copies(copies, items=2000, **more):
    """Return two good judges, a weak one, and near-copies of the weak one."""
    panel = Panel(items, **more).add("good-1", 0.85).add("good-2", 0.85).add("weak", 0.65)
    for number in range(copies):
        panel.add(f"weak-copy-{number}", 0.95, following="weak")
    return panel


def flagged(engine, flag):
    return {card.annotator for card in engine.cards.annotators() if flag in card.flags}
