"""Make the rows of files win over the events that outranked them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from streamctx.core.events import Events
from streamctx.core.messages import Label
from streamctx.engine.fit.outranked import lose_to_each_other
from streamctx.files.label_file import LabelFile, in_batches

_BATCH = 500


class Outranked:
    """The rows of some files that lose to what was there before. Those that the files themselves correct do not."""

    def __init__(self, files: Sequence[LabelFile], places: Sequence[int]) -> None:
        """`places` are those that lost, among the messages of all the files."""
        self._meant: dict[int, Label] = {}  # the messages that the files mean to stand, by place
        if places:
            is_corrected = lose_to_each_other(
                Events.concat(chain.from_iterable(file.events(keep=True) for file in files))
            )
            messages = chain.from_iterable(batch for file in files for batch in file.messages(_BATCH))
            self._meant = {place: message for place, message in enumerate(messages) if not is_corrected[place]}
        self.messages = [self._meant[place] for place in places if place in self._meant]

    def overwrite(self, send: Callable[[list[list[Label]]], Sequence[int]]) -> None:
        """Send them again as live events. `send` takes batches, and returns the places of the messages that lost."""
        for attempt in (self._as_live, self._in_place_of_all_before):
            if self.messages:
                batches = list(in_batches(attempt(), _BATCH))
                sent = list(chain.from_iterable(batches))
                self.messages = [sent[place] for place in send(batches)]

    def _as_live(self) -> Iterator[list[Label]]:
        """Yield them without their times. A newer version of an id replaces its whole set, so that goes together."""
        with_id: defaultdict[object, list[Label]] = defaultdict(list)
        for message in self._meant.values():
            with_id[_scoped_id(message)].append(message)
        yield from ([_live(message)] for message in self.messages if message.id is None)
        for scoped_id in dict.fromkeys(_scoped_id(message) for message in self.messages if message.id is not None):
            yield list(map(_live, with_id[scoped_id]))

    def _in_place_of_all_before(self) -> Iterator[list[Label]]:
        """Beat a first label, by retracting it, and a retracted id, by doing without it."""
        for message in self.messages:
            again = replace(message, id=None, id_scope=None)
            retraction = replace(again, op="retract", label=None, sample=again.sample or "")
            yield [retraction, again] if again.op == "label" else [again]


def _scoped_id(message: Label) -> tuple[object, ...]:
    return message.id, message.id_scope, None if message.id_scope else message.context


def _live(message: Label) -> Label:
    return replace(message, time=None, backfill=False)
