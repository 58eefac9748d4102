import numpy as np

from streamctx.state.tables import Index, Lists, Table, column


def test_an_index_numbers_keys_as_a_dictionary_would():
    rng, index, known = np.random.default_rng(0), Index(), {}
    for _ in range(60):
        keys = rng.integers(-20_000, 20_000, 500) << 20
        numbers, new = index.numbers(keys)
        known |= {key: len(known) + at for at, key in enumerate(new.tolist())}
        assert numbers.tolist() == [known[key] for key in keys.tolist()]
    assert index.size == len(known)
    assert index.find(np.array([1])).tolist() == [-1]


def test_lists_keep_their_members_as_they_grow_and_move():
    rng, lists, expected = np.random.default_rng(0), Lists(), [[] for _ in range(50)]
    for start in range(0, 20_000, 100):
        owners = np.minimum(rng.geometric(0.1, 100) - 1, 49)
        lists.append(owners, np.arange(start, start + 100))
        for at, owner in enumerate(owners):
            expected[owner].append(start + at)
    members, owner = lists.grouped(np.array([7, 0, 30]))
    assert members.tolist() == expected[7] + expected[0] + expected[30]
    assert np.bincount(owner).tolist() == [len(expected[at]) for at in (7, 0, 30)]


def test_released_rows_come_back_cleared():
    table = Table()
    table.weight = column(float, 2)
    rows = table.add(40)
    table.weight[:, rows] = 1
    table.release(rows[5:7])
    again = table.add(3)
    assert again.tolist() == [5, 6, 40]
    assert not table.weight[:, again].any()
