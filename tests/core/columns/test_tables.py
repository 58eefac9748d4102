import numpy as np

from streamctx.core.columns.index import Alphabet, Index, Names
from streamctx.core.columns.lists import Lists
from streamctx.core.columns.table import Table, column


def test_an_index_numbers_keys_as_a_dictionary_would():
    rng, index, known = np.random.default_rng(0), Index(), {}
    for _ in range(60):
        keys = rng.integers(-20_000, 20_000, 500) << 20
        numbers, new = index.numbers(keys)
        known |= {key: len(known) + at for at, key in enumerate(keys[new].tolist())}
        assert numbers.tolist() == [known[key] for key in keys.tolist()]
    assert index.size == len(known)
    assert index.find(np.array([1])).tolist() == [-1]


def test_lists_keep_their_members_as_they_grow_and_move():
    rng, lists, expected = np.random.default_rng(0), Lists(), [[] for _ in range(50)]
    for start in range(0, 20_000, 100):
        owners = np.minimum(rng.geometric(0.1, 100) - 1, 49)
        lists.extend(owners, np.arange(start, start + 100))
        for at, owner in enumerate(owners):
            expected[owner].append(start + at)
    members, owner = lists.grouped(np.array([7, 0, 30]))
    assert members.tolist() == expected[7] + expected[0] + expected[30]
    assert np.bincount(owner).tolist() == [len(expected[at]) for at in (7, 0, 30)]


def test_a_table_and_those_attached_to_it_keep_their_rows_as_they_grow_and_shrink():
    table, attached = Table(), Table()
    table.weight, attached.mark = column(float, 2), column(np.int32)
    table.append(40)
    table.attach(attached)
    table.weight[:, :40] = attached.mark[:40] = np.arange(40)
    assert table.append(100_000)[0] == 40
    large = table.nbytes
    table.keep(np.array([7, 5, 99]))
    assert table.weight[1, : table.size].tolist() == attached.mark[: attached.size].tolist() == [7, 5, 0]
    assert table.capacity == attached.capacity < 10
    assert table.nbytes < large / 10_000


def test_an_alphabet_keeps_up_with_new_names():
    names = Names("m", "b")
    alphabet = Alphabet(names)
    assert names.at(alphabet.after("")) == ["b", "m"]
    names.numbers(["z", "c", "a", "d"])
    assert names.at(alphabet.after("b")) == ["c", "d", "m", "z"]
