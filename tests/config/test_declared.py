import random
import tracemalloc

from streamctx.config.frozen_map import FrozenMap
from streamctx.config.model import ModelSettings


def test_every_version_of_a_map_keeps_its_entries():
    rng, versions = random.Random(0), [(FrozenMap({}), {})]
    for _ in range(1000):
        frozen, plain = rng.choice(versions[-3:])
        name, value = str(rng.randrange(60)), rng.choice([None, 0, 1, 2])
        changed = {key: own for key, own in (plain | {name: value}).items() if own is not None}
        versions.append((frozen.with_entry(name, value), changed))
    for frozen, plain in versions:
        assert (dict(frozen), len(frozen)) == (plain, len(plain))
        assert all((name in frozen) == (name in plain) for name in map(str, range(60)))


def test_a_feature_lasts_while_any_declaration_has_it():
    plain = ModelSettings()
    both = plain.with_declaration("a", b'{"type":"text"}', None).with_declaration("b", b'{"type":"text"}', 7)
    one = both.with_declaration("a", b'{"repeats":"all"}', None)
    neither = one.with_declaration("b", b'{"options":["x","y"]}', None)
    versions = plain, both, one, neither
    assert [each.may_be_text for each in versions] == [False, True, True, False]
    assert [each.may_have_repeats("all") for each in versions] == [False, False, True, True]
    assert [each.may_have_options for each in versions] == [False, False, False, True]
    assert [each.closing_of("b") for each in versions] == [None, 7, 7, None]
    assert [len(each.layers) for each in versions] == [1, 2, 3, 3]
    assert not one.with_declared({}, {}).may_be_text


def test_a_declaration_does_not_copy_the_others():
    names = list(map(str, range(20_000)))
    settings = ModelSettings().with_declared(dict.fromkeys(names, b"{}"), dict.fromkeys(names, 1))
    assert not settings.may_have_sides
    tracemalloc.start()
    changed = settings.with_declaration("0", b'{"type":"pairwise"}', None)
    assert changed.may_have_sides
    assert not changed.is_closed("0")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(names)
