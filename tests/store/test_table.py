"""Which event wins: the label table is a function of the set of events."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.events import SHARED, Events
from streamctx.core.id_keys import EVERYWHERE, spelled_key
from streamctx.engine import Engine
from streamctx.engine.state.listing import Listing
from tests.support.engines import assert_sums_equal_a_recount, events, feed, fitted, gold, label, results

CONTEXTS = {
    "real": ContextSettings(type="vector"),
    "many": ContextSettings(classes=[f"k{k}" for k in range(200)]),
}
ANSWERS = {
    "a": ["yes", "Yes", "no", "maybe", None],
    "b": [1, "1", 0, None],
    "real": [[1.0, 2.0], [1.5, 2.5], [0.0, 1e9], [3.0], None],
    "many": ["k1", "k2", "k3", None],
}
items, annotators, ids = st.sampled_from("xyz"), st.sampled_from("pqr"), st.sampled_from(["i1", "i2", "i3"])
scopes = st.sampled_from(["form", spelled_key(EVERYWHERE)])  # the second is that of ids in formats 1 and 2
descriptions = st.fixed_dictionaries({}, optional={"text": ids, "tags": st.dictionaries(items, ids, max_size=1)})


@st.composite
def event(draw):
    context = draw(st.sampled_from(sorted(ANSWERS)))
    item, annotator, answer = draw(items), draw(annotators), draw(st.sampled_from(ANSWERS[context]))
    maybe_id = draw(st.just({}) | st.fixed_dictionaries({"id": ids}, optional={"id_scope": scopes}))
    sample = draw(st.fixed_dictionaries({}, optional={"sample": st.sampled_from(["s1", "s2"])}))
    choices = [
        *[label(item, annotator, answer, context, **maybe_id, **sample)] * 7,
        gold(item, answer, context, **maybe_id),
        {"op": "retract", "context": context, "item": item, "annotator": annotator} | sample,
        {"op": "retract", "context": context, "item": item},
        {"op": "item", "context": context, "item": item} | draw(descriptions),
        {"op": "retract", "id": draw(ids)},
        {"op": "retract", "context": context} | (maybe_id or {"id": draw(ids)}),
        {"op": draw(st.sampled_from(["exclude", "include"])), "annotator": annotator},
        {"op": draw(st.sampled_from(["exclude", "include"])), "annotator": annotator, "context": context},
    ]
    return draw(st.sampled_from(choices)) | {"time": 1_700_000_000 + draw(st.integers(0, 5))}


def table(engine):
    cards = [(c.context, c.n_labels, c.n_skips, c.n_ignored, c.n_gold, c.n_items) for c in engine.cards.contexts()]
    said = {key: (p.votes, p.n_labels, p.label if "gold" in p.flags else None) for key, p in results(engine).items()}
    items = Listing(op="item").all(engine.labels, engine.archive)
    described = {(each.context, each.item): (each.text, each.tags) for each in items}
    return engine.standing(), said, [card for card in cards if any(card[1:])], described


def scrambled(data, messages):
    """Return the messages shuffled, some of them repeated, and cut into batches."""
    again = data.draw(st.lists(st.sampled_from(messages), max_size=8))
    order = data.draw(st.permutations(messages + again))
    cuts = sorted(data.draw(st.sets(st.integers(0, len(order)), max_size=8)) | {0, len(order)})
    return [order[first:last] for first, last in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007


thorough = settings(max_examples=40, deadline=None, suppress_health_check=list(HealthCheck), derandomize=True)


@pytest.mark.parametrize("model", ["robust", "paper"])
@thorough
@given(messages=st.lists(event(), min_size=8, max_size=40), data=st.data())
def test_order_batching_and_repetition_change_nothing(model, messages, data):
    engine = fitted(model=model, contexts=CONTEXTS)
    for batch in scrambled(data, messages):
        feed(engine, batch, converge=False).sweep(data.draw(st.sampled_from([None, 4])))
        assert_sums_equal_a_recount(engine)
    engine.converge()
    assert engine.converged
    assert table(engine) == table(fitted(messages, model=model, contexts=CONTEXTS))


def seen_by_owner(owned, shares):
    return Events.concat(
        share if partition == owned else share.across_contexts() for partition, share in shares.items()
    )


def journal_of(batches, config, partitions):
    """Return each write by partition, with what the owners add for ids whose scope is everywhere."""
    owners = [Engine(config, partitions=partitions) for _ in range(partitions)]
    journal, waiting = [], [events(batch, config) for batch in batches]
    while waiting:
        journal.append(waiting.pop(0).split(partitions))
        for partition, owner in enumerate(owners):
            owner.apply(seen_by_owner(partition, journal[-1]))
            waiting[:0] = filter(len, owner.to_journal)
            owner.to_journal = []
    return journal


@thorough
@given(messages=st.lists(event(), min_size=8, max_size=40), data=st.data())
def test_partitions_saved_at_different_moments_and_replayed_give_the_same_table(messages, data):
    config, partitions = ModelSettings(contexts=CONTEXTS), 3
    journal = journal_of(scrambled(data, messages), config, partitions)
    saved_after = {partition: data.draw(st.integers(0, len(journal))) for partition in (SHARED, *range(partitions))}
    snapshots, subscriber = [], {}
    for partition, count in saved_after.items():
        owner = Engine(config, partitions=partitions)
        for shares in journal[:count]:
            owner.apply(seen_by_owner(max(partition, 0), shares))
            if partition != SHARED:
                subscriber |= {(p.context, p.item): p for p in owner.publisher.publish().updates}
        snapshots.append(owner.snapshots.take([partition])[partition])
    engine = Engine(config, partitions=partitions)
    engine.snapshots.restore(snapshots)
    for index, shares in list(enumerate(journal))[min(saved_after.values()) :]:
        for partition, share in shares.items():
            engine.apply(share if index >= saved_after[partition] else share.across_contexts())
    assert_sums_equal_a_recount(engine)
    assert table(engine) == table(fitted(messages, contexts=CONTEXTS))
    subscriber |= {(p.context, p.item): p for p in engine.publisher.publish().updates}
    heard = {key: (p.votes, p.n_labels) for key, p in subscriber.items() if hasattr(p, "label")}
    assert heard == {key: (p.votes, p.n_labels) for key, p in results(engine).items()}


def scopes_overlap(*messages):
    everywhere = spelled_key(EVERYWHERE)
    named = {each.get("id_scope") or each.get("context") or everywhere for each in messages}
    return len(named) == 1 or everywhere in named


def by_the_rules(messages):
    """The documented rules, plainly, for events that all have different times."""

    def latest(test):
        return max(filter(test, messages), key=lambda m: m["time"], default={"time": -1})

    standing = Counter()
    for m in messages:
        if "op" in m or m["label"] is None:
            continue
        here = {"context": m["context"], "item": m["item"]}
        rival = latest(
            lambda r, m=m, here=here: (
                here.items() <= r.items()
                and r.get("op") not in ("gold", "item")
                and r.get("annotator") in (None, m["annotator"])
                and (r.get("sample") == m.get("sample") or ("op" in r and "sample" not in r))
            )
        )
        same_id = [r for r in messages if "id" in m and r.get("id") == m["id"] and scopes_overlap(r, m)]
        ruling = latest(
            lambda r, m=m: (
                r.get("op") in ("exclude", "include")
                and r["annotator"] == m["annotator"]
                and r.get("context") in (None, m["context"])
            )
        )
        undone = any(r.get("op") == "retract" or r["time"] > m["time"] for r in same_id)
        if rival is m and not undone and ruling.get("op") != "exclude":
            standing[m["context"], m["item"], m["annotator"]] += 1
    return standing


@thorough
@given(messages=st.lists(event().filter(lambda m: m.get("label") != [3.0]), min_size=8, max_size=40), data=st.data())
def test_the_labels_that_stand_are_those_of_the_documented_rules(messages, data):
    messages = [m | {"time": 1_700_000_000 + at} for at, m in enumerate(messages)]
    engine = fitted(contexts=CONTEXTS)
    for batch in scrambled(data, messages):
        feed(engine, batch, converge=False)
    assert Counter(row[:3] for row in engine.standing()) == by_the_rules(messages)


def test_a_retraction_wins_at_equal_times():
    retraction = {"op": "retract", "context": "c", "item": "x", "annotator": "p", "time": 5}
    assert fitted([retraction, label("x", "p", "yes", time=5)]).standing() == []


def test_what_a_retracted_id_superseded_does_not_come_back():
    messages = [label("x", "p", "no", time=1), label("x", "p", "yes", time=2, id="7"), {"op": "retract", "id": "7"}]
    assert fitted(messages).standing() == fitted(reversed(messages)).standing() == []


def test_a_newer_version_of_an_id_replaces_its_labels_in_every_partition():
    old = [label("x", "p", "no", context, id="7", id_scope="form", time=1) for context in "abcdef"]
    shares = events([*old, label("x", "p", "yes", "a", id="7", id_scope="form", time=2)]).split(4)
    standing = []
    for partition in shares:
        engine = fitted(partitions=4)
        engine.apply(seen_by_owner(partition, shares))
        standing += engine.standing()
    assert standing == [("a", "x", "p", "yes")]


def test_a_retracted_typo_stops_being_a_class():
    engine = fitted([label("x", "p", "yes"), label("y", "p", "no"), label("x", "q", "yse")])
    assert engine.contexts.class_names("c") == ["no", "yes", "yse"]
    feed(engine, [label("x", "q", "yes")])
    assert list(engine.posteriors.get("c", "y").probabilities) == ["no", "yes"]


def test_a_class_is_published_in_its_commonest_spelling():
    engine = fitted([label("x", "p", "yes"), label("x", "q", "Yes"), label("y", "q", "Yes"), label("z", "q", "no")])
    engine.publisher.publish()
    assert engine.posteriors.get("c", "x").votes == {"Yes": 2}
    feed(engine, [label("y", "p", "yes"), label("y", "r", "yes")])
    classes = {p.item: list(p.probabilities) for p in engine.publisher.publish().updates}
    assert classes == {item: ["no", "yes"] for item in "xyz"}


def test_vectors_of_an_unusual_length_are_counted_as_ignored():
    engine = fitted([label("x", "p", [1, 2]), label("x", "q", [1, 2]), label("x", "r", [1, 2, 3])], type="vector")
    assert (engine.posteriors.get("c", "x").n_labels, engine.cards.contexts()[0].n_ignored) == (2, 1)
