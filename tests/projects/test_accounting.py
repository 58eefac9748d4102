"""Every label of a random stream stands, or was undone by an event that a user would expect to undo it."""

import pickle
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from tests.projects.support import InDaemon, InPython
from tests.support.command import streamctx

OPTIONS = ["a", "b"]
SETTINGS = {
    "plain": {},
    "other": {},
    "all": {"repeats": "all"},
    "q": {"options": OPTIONS},
    "arena": {"type": "pairwise"},
}


@dataclass(frozen=True)
class Sent:
    """A message or a file's row. Of two, the one with the higher `rank` is the later."""

    message: dict
    rank: tuple

    def __getattr__(self, field):
        return self.message.get(field)

    @property
    def subject(self):
        return self.context, self.item or frozenset((self.left, self.right))

    @property
    def own_sample(self):
        """Its sample's name, and the order of a comparison."""
        by_id_or_time = (self.id or self.time) if self.context == "all" and not self.op else ""
        return by_id_or_time if self.sample is None else self.sample, self.left

    @property
    def scope(self):
        return ("scope", self.id_scope) if self.id_scope else self.context and ("context", self.context)

    def undoes(self, label):
        """The documented rules, in plain terms."""
        if self.id and self.id == label.id and self.scope in (None, label.scope):
            return self.op == "retract" or self.rank > label.rank
        if (self.op and self.id) or self.rank <= label.rank or self.subject != label.subject:
            return False
        if self.op == "retract" and self.sample is None:
            return self.annotator in (None, label.annotator)
        return self.annotator == label.annotator and self.own_sample == label.own_sample

    def answers(self):
        """What the label table holds if it stands."""
        if self.context == "q":
            return [(f"q/{each}", self.item, self.annotator, "yes" if each in self.label else "no") for each in OPTIONS]
        return [(self.context, self.item or self.left + self.right, self.annotator, self.label)]


def random_message(rng, number):
    context = rng.choice(list(SETTINGS))
    subject = {"context": context, "item": rng.choice("xy")}
    answer = rng.sample(OPTIONS, rng.randrange(3)) if context == "q" else f"answer {number}"
    if context == "arena":
        left, right = rng.sample("mn", 2)
        subject, answer = {"context": context, "left": left, "right": right}, rng.choice([left, right, "tie"])
    who = {"annotator": rng.choice(["ann", "judge"])}
    sample = rng.choice([{}, {"sample": rng.choice(["s1", "s2", "s3"])}])
    scope = rng.choice([{}, {}, {"id_scope": rng.choice(["form", "plain"])}])
    event_id = {"id": f"e{rng.randrange(12)}"}
    label = subject | who | sample | {"label": answer} | rng.choice([{}, event_id | scope])
    retractions = [subject | who | sample, subject, event_id, event_id | {"context": context} | scope]
    message = label if rng.random() < 0.88 else rng.choice(retractions) | {"op": "retract"}
    return Sent(message | {"time": 1_700_000_000 + number}, ("live", number))


def random_file(rng, number, path):
    """Write untimed rows, some of which repeat an item and annotator. They rank below all that is live."""
    rows, seen = [], Counter()
    for row in range(10):
        key = rng.choice(["plain", "other"]), rng.choice("xyz"), rng.choice(["ann", "judge"])
        seen[key] += 1
        message = dict(zip(("context", "item", "annotator"), key, strict=True)) | {"label": f"row {number}.{row}"}
        rows.append(Sent(message | {"sample": f"#{seen[key]}" if seen[key] > 1 else ""}, ("file", number, row)))
    lines = (f"{row.context},{row.item},{row.annotator},{row.label}" for row in rows)
    path.write_text("\n".join(["context,item,annotator,label", *lines]))
    return rows


def stands(label, stream):
    return not any(other.undoes(label) for other in stream)


def expected(stream):
    return Counter(row for each in stream if not each.op and stands(each, stream) for row in each.answers())


def found(project):
    labels = project.labels()
    return Counter((each.context, each.item or each.left + each.right, each.annotator, each.label) for each in labels)


def send_file(project, url, path):
    if url is None:
        project.update_from(path)
    else:
        sent = streamctx("send", path, "--url", url)
        assert sent.returncode == 0 or "--overwrite" in sent.stderr


@pytest.mark.parametrize(
    ("seed", "has_daemon"),
    [pytest.param(seed, seed >= 25, marks=[pytest.mark.slow] if 2 < seed < 26 else []) for seed in range(27)],
)
def test_every_label_is_accounted_for(seed, has_daemon, serve, tmp_path):
    rng, url = random.Random(seed), serve() if has_daemon else None
    project = InDaemon(url) if url else InPython()
    project.write(*({"op": "context", "context": name, "settings": own} for name, own in SETTINGS.items()))
    waiting = [random_message(rng, number) for number in range(120)]
    rng.shuffle(waiting)
    stream = []
    for number in range(4):
        for _ in range(3):
            batch = [waiting.pop() for _ in range(8)]
            stream += batch
            project.write(*(each.message for each in [*batch, *rng.sample([s for s in stream if s.time], 2)]))
        for _ in range(6):  # alone, so that its receipt is its own
            stream.append(sent := waiting.pop())
            outranked = project.write(sent.message)
            if not sent.op and sent.context not in ("q", "arena"):  # whose answers are all different
                assert outranked == (not stands(sent, stream))
        if number % 2:
            stream += random_file(rng, number, path := tmp_path / "rows.csv")
            for _ in range(2):
                send_file(project, url, path)
        project = project if url else pickle.loads(pickle.dumps(project))
        assert found(project) == expected(stream)
    assert len(expected(stream)) > 10
    assert sum(card.n_labels for card in project.contexts() if card.context != "q") == expected(stream).total()
