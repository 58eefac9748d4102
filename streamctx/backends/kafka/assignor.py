"""Share the journal's partitions between instances, moving as few as may be."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from kafka.coordinator.assignors.abstract import AbstractPartitionAssignor, RebalanceProtocol
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment, ConsumerProtocolSubscription

from streamctx.backends.protocols import Assignment


class _Member(msgspec.Struct):
    url: str
    owned: tuple[int, ...]


def share_out(partitions: int, held: Sequence[Sequence[int]]) -> list[list[int]]:
    """Return each member's partitions, given those that it holds. One that must move has no owner until it is let go.

    >>> share_out(4, [[0, 1, 2, 3], []])
    [[0, 2], []]
    >>> share_out(4, [[0, 2], []])
    [[0, 2], [1, 3]]
    """
    holder = {partition: member for member, own in reversed(list(enumerate(held))) for partition in own}
    owned = [[partition for partition in sorted(own) if holder[partition] == member] for member, own in enumerate(held)]
    by_size = sorted(range(len(held)), key=lambda member: -len(owned[member]))
    quota = {member: (partitions - rank - 1) // len(held) + 1 for rank, member in enumerate(by_size)}
    for member, own in enumerate(owned):
        if len(own) > quota[member]:
            owned[member] = [own[place * len(own) // quota[member]] for place in range(quota[member])]
    for partition in sorted(set(range(partitions)) - holder.keys()):
        has_room = (member for member in by_size if len(owned[member]) < quota[member])
        owned[min(has_room, key=lambda member: len(owned[member]))].append(partition)
    return [sorted(own) for own in owned]


class OwnerAssignor(AbstractPartitionAssignor):  # type: ignore[misc]
    """A cooperative assignor, which also tells each member the URL of every partition's owner."""

    name = "streamctx-3"

    def __init__(self, topic: str, partitions: int, url: str) -> None:
        self._topic, self._partitions, self._url = topic, partitions, url
        self.assignment: Assignment | None = None  # the last one

    def supported_protocols(self) -> list[Any]:
        return [RebalanceProtocol.COOPERATIVE]

    def metadata(self, topics: Any) -> Any:
        member = _Member(self._url, self.assignment.owned if self.assignment else ())
        return ConsumerProtocolSubscription(0, list(topics), msgspec.json.encode(member))

    def assign(self, cluster: Any, members: list[Any]) -> dict[str, Any]:
        known = {each.member_id: msgspec.json.decode(each.metadata.user_data, type=_Member) for each in members}
        ids = sorted(known, key=lambda member_id: (known[member_id].url, member_id))
        shares = dict(zip(ids, share_out(self._partitions, [known[each].owned for each in ids]), strict=True))
        urls = {partition: known[member_id].url for member_id, own in shares.items() for partition in own}
        return {member_id: self._assignment_of(own, urls) for member_id, own in shares.items()}

    def _assignment_of(self, owned: list[int], urls: Mapping[int, str]) -> Any:
        elsewhere = {
            partition: urls.get(partition, "") for partition in range(self._partitions) if partition not in owned
        }
        user_data = msgspec.json.encode(Assignment(tuple(owned), elsewhere))
        return ConsumerProtocolAssignment(0, [(self._topic, owned)], user_data)

    def on_assignment(self, assignment: Any, generation: int) -> None:
        self.assignment = msgspec.json.decode(assignment.user_data, type=Assignment)
