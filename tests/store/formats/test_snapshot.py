from pathlib import Path

import msgspec
import pytest

from streamctx.config.model import ContextSettings, ModelSettings
from streamctx.core.events import SHARED
from streamctx.core.messages import Tombstone
from streamctx.engine import Engine
from streamctx.simulation import Crowd, Design
from streamctx.store.errors import DamagedSnapshotError, NewerFormatError
from streamctx.store.formats import envelope, snapshot
from tests.support.engines import assert_sums_equal_a_recount, feed, fitted, gold, label, results

CONTEXTS = {"size*": ContextSettings(type="scalar"), "box*": ContextSettings(type="vector")}
STORED = Path(__file__).with_name("snapshot-format-1.bin")


def mixed(**settings):
    messages = []
    for design in (
        Design(labels=1500, contexts=3),
        Design(labels=600, contexts=1, classes=90, context_names=("species",)),
        Design(labels=400, contexts=1, type="scalar", context_names=("size",)),
        Design(labels=400, contexts=1, type="vector", context_names=("box",)),
    ):
        crowd = Crowd(design)
        messages += crowd.messages(crowd.assignments)
        known = list(crowd.gold().items())[:10]
        messages += [gold(item, list(v) if isinstance(v, tuple) else v, context) for (context, item), v in known]
    return fitted(messages, partitions=3, contexts=CONTEXTS, **settings)


def restored(engine, **settings):
    new = Engine(ModelSettings(contexts=CONTEXTS, **settings), partitions=3, clock=lambda: 0.0)
    new.snapshots.restore(engine.snapshots.take([SHARED, *range(3)]).values())
    return new


def test_a_restored_engine_says_the_same_and_republishes_nothing():
    engine = mixed()
    engine.publisher.publish()
    new = restored(engine)
    assert results(new) == results(engine)
    assert_sums_equal_a_recount(new)
    new.converge()
    assert new.publisher.publish().updates == []
    for ours, theirs in zip(new.cards.contexts(), engine.cards.contexts(), strict=True):
        assert ours.difficulty == pytest.approx(theirs.difficulty, abs=1e-3)
        assert msgspec.structs.replace(ours, difficulty=theirs.difficulty) == theirs


def test_what_was_due_is_still_due():
    engine = mixed()
    engine.publisher.publish()
    feed(engine, [label("new", "p", "yes", "c0"), {"op": "retract", "context": "c1", "item": "i1"}], converge=False)
    engine.publisher.republish([("c2", "never")])
    due = {p.item: type(p) is Tombstone for p in restored(engine).publisher.publish(revisions=False).updates}
    assert due == {"new": False, "i1": True, "never": True}


def test_other_settings_keep_the_labels_and_refit():
    engine = mixed()
    before = {(p.context, p.item): p.revision for p in engine.publisher.publish().updates}
    new = restored(engine, model="vote")
    new.converge()
    assert new.standing() == engine.standing()
    published = new.publisher.publish().updates
    assert all(p.revision > before.pop((p.context, p.item)) for p in published)
    assert not before
    assert all(p.confidence == max(p.votes.values()) / 5 for p in published if p.votes and not p.flags)


@pytest.mark.parametrize(
    ("table", "refitted"),
    [
        ({"matches-nothing": ContextSettings(type="scalar")}, set()),
        ({"c1": ContextSettings(options=["only", "importers", "read", "these"])}, set()),
        ({"c1": ContextSettings(classes=["no", "yes", "maybe"])}, {"c1"}),
    ],
)
def test_only_the_contexts_whose_own_settings_changed_are_refitted(table, refitted):
    engine = mixed(share_trust=False)
    engine.publisher.publish()
    new = Engine(ModelSettings(contexts=CONTEXTS | table, share_trust=False), partitions=3, clock=lambda: 0.0)
    new.snapshots.restore(engine.snapshots.take([SHARED, *range(3)]).values())
    new.converge()
    assert {posterior.context for posterior in new.publisher.publish().updates} == refitted
    statuses = {key: posterior.status for key, posterior in results(engine).items() if key[0] not in refitted}
    assert statuses.items() <= {key: posterior.status for key, posterior in results(new).items()}.items()


def test_a_new_decision_rule_publishes_only_the_items_whose_status_it_changes():
    engine = mixed()
    before = {(posterior.context, posterior.item): posterior.status for posterior in engine.publisher.publish().updates}
    new = restored(engine, confidence=0.99)
    new.converge()
    changed = {key for key, posterior in results(new).items() if posterior.status != before[key]}
    assert changed
    assert {(posterior.context, posterior.item) for posterior in new.publisher.publish().updates} == changed


def test_labels_that_new_settings_cannot_read_get_tombstones_and_return_with_the_old_settings():
    engine = fitted([label("x", "p", "cat")], partitions=3)
    engine.publisher.publish()
    narrow = restored(engine, classes=["yes", "no"])
    assert [type(p) for p in narrow.publisher.publish().updates] == [Tombstone]
    assert restored(narrow).standing() == [("c", "x", "p", "cat")]


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:3], lambda b: b[:4] + b"\x09" + b[5:]])
def test_damage_is_found(damage):
    with pytest.raises(DamagedSnapshotError):
        snapshot.check(damage(fitted([label("x", "p", "yes")]).snapshots.take([0])[0]))


def test_a_newer_format_is_refused_by_name():
    with pytest.raises(NewerFormatError, match=f"format {snapshot.FORMAT + 1}"):
        snapshot.check(envelope.seal(b"SCXS", snapshot.FORMAT + 1, {}))


def test_the_stored_snapshot_of_format_1_opens_whole():
    engine = Engine(ModelSettings(contexts=CONTEXTS))
    engine.snapshots.restore([STORED.read_bytes()])
    engine.converge()
    expected = [
        ("box", "b", "p", [1.0, 2.0]),
        ("c", "x", "p", "yes"),
        ("c", "x", "q", "yes"),
        ("c", "y", "p", "no"),
        ("size", "s", "p", 2.5),
    ]
    assert engine.standing() == expected
    assert (engine.posteriors.get("c", "y").flags, engine.posteriors.get("c", "x").revision) == (("gold",), 2**32 + 1)
    assert engine.stats.engine().skips == 1
    late = [
        label("x", "p", "no", time=1),  # superseded
        label("w", "p", "no", time=50, id="gone"),
        label("v", "p", "no", time=1, id="moved"),
        label("z", "q", "no", time=1),  # the item was retracted
        label("y", "r", "no", time=1),  # the label was retracted
        label("y", "banned", "no", time=50),
    ]
    assert feed(engine, late).standing() == expected
