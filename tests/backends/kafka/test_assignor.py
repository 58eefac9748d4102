from hypothesis import given
from hypothesis import strategies as st

from streamctx.backends.kafka.assignor import share_out


@st.composite
def groups(draw):
    """A number of partitions, and those that each member holds. Some are held by nobody."""
    members = draw(st.integers(1, 6))
    holders = draw(st.lists(st.integers(-1, members - 1), min_size=1, max_size=16))
    return len(holders), [[p for p, holder in enumerate(holders) if holder == member] for member in range(members)]


@given(groups())
def test_a_partition_gets_a_new_owner_only_once_it_has_been_let_go(group):
    partitions, held = group
    taken = {partition for own in held for partition in own}
    for before, after in zip(held, share_out(partitions, held), strict=True):
        assert taken.intersection(after) <= set(before)


@given(groups())
def test_two_rounds_share_every_partition_evenly_and_move_as_few_as_they_can(group):
    partitions, held = group
    shares = share_out(partitions, share_out(partitions, held))
    assert sorted(partition for own in shares for partition in own) == list(range(partitions))
    sizes = sorted(map(len, shares))
    assert sizes[-1] - sizes[0] <= 1
    moved = sum(len(set(before) - set(after)) for before, after in zip(held, shares, strict=True))
    assert moved == sum(max(had - size, 0) for had, size in zip(sorted(map(len, held)), sizes, strict=True))
    assert share_out(partitions, shares) == shares


def test_a_partition_that_two_members_claim_stays_with_one():
    assert share_out(2, [[0], [0, 1]]) == [[0], [1]]
