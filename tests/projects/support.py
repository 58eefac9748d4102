"""What the tests of running a project have in common."""

import msgspec
import numpy as np

from streamctx import Aggregator, Client
from tests.support import wait_until
from tests.support.command import request
from tests.support.engines import label


class InPython(Aggregator):
    """An aggregator with the same shorthands as `InDaemon`."""

    def refusals(self, *messages):
        return [rejection.reason for rejection in self.update_many(messages)]

    def write(self, *messages):
        """Send messages that must all be accepted, and return how many were outranked."""
        before = self.outranked
        assert self.refusals(*messages) == []
        return self.outranked - before

    def result(self, item, context="c"):
        return self.posterior(item, context=context)

    def context(self, name):
        return next((card for card in self.contexts() if card.context == name), None)


class InDaemon(Client):
    """A client whose results are those of a converged fit."""

    def refusals(self, *messages):
        return [rejection.reason for rejection in self.send(messages).rejected]

    def write(self, *messages):
        """Send messages that must all be accepted, and return how many were outranked."""
        receipt = self.send(messages)
        assert receipt.rejected == []
        return receipt.outranked

    def result(self, item, context="c"):
        wait_until(lambda: all(card.converged for card in self.contexts()), "the fit to converge")
        return self.posterior(context, item)


def await_instances(urls, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}

    def count(url):
        return request(url, "/v1/status", headers=headers).json.get("instances")

    wait_until(lambda: all(count(url) == len(urls) for url in urls), "the instances to share the work", timeout=90)


def votes(context, accuracies, items=60, seed=0, first=0):
    """Return yes/no labels of every item by every annotator. An item is truly `yes` if its number is odd."""
    rng = np.random.default_rng(seed)
    return [
        label(f"i{item}", annotator, ("no", "yes")[item % 2 ^ (rng.random() > accuracy)], context)
        for item in range(first, first + items)
        for annotator, accuracy in accuracies.items()
    ]


def results(posteriors):
    """Return all that some posteriors say, by context and item, without their revisions and times."""
    return {(each.context, each.item): msgspec.structs.replace(each, revision=0, time="") for each in posteriors}


def are_close(ours, theirs, slack=0.03):
    return ours.keys() == theirs.keys() and all(
        ours[key].votes == theirs[key].votes and abs(ours[key].confidence - theirs[key].confidence) <= slack
        for key in ours
    )


def table(labels):
    return sorted((each.context, each.item, each.annotator, each.label) for each in labels)


def bytes_in(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


def compacted_bytes(topics, suffix):
    """Return the values that a topic will hold once Kafka's cleaner has been over it."""
    latest = {(record.partition, record.key): record.value for record in topics.records(suffix)}
    return b"".join(key + value for (_, key), value in latest.items() if value is not None)
