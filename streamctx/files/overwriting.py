"""Make the rows of files win over the events that outranked them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from streamctx.core.events import Events
from streamctx.core.messages import Label
from streamctx.engine.fit.outranked import outranked_within
from streamctx.files.label_file import LabelFile, in_batches
from streamctx.files.platforms.marks import is_fallback

_BATCH = 500


class Outranked:
    """Holds in `messages` the rows of some files that lost to earlier events, and not to the files' other rows."""

    def __init__(self, files: Sequence[LabelFile], places: Sequence[int]) -> None:
        """`places` numbers the messages that lost, counting through all the files."""
        self._final: dict[int, Label] = {}  # by place, the messages that no other row of the files replaces
        if places:
            events = Events.concat(batch for file in files for batch in file.events(keep=True))
            is_corrected = outranked_within(events)
            messages = chain.from_iterable(batch for file in files for batch in file.messages(_BATCH))
            self._final = {place: message for place, message in enumerate(messages) if not is_corrected[place]}
        self.messages = [self._final[place] for place in places if place in self._final]
        self.messages = [message for message in self.messages if not is_fallback(message)]

    def overwrite(self, send: Callable[[list[list[Label]]], Sequence[int]]) -> None:
        """Send the lost messages again so that they win. `send` takes batches, and returns the places that lost."""
        for attempt in (self._as_live, self._after_retractions):
            if self.messages:
                batches = list(in_batches(attempt(), _BATCH))
                sent = list(chain.from_iterable(batches))
                self.messages = [sent[place] for place in send(batches)]

    def _as_live(self) -> Iterator[list[Label]]:
        """Yield the lost messages without times. All with one id go together, since a new version replaces them."""
        with_id: defaultdict[object, list[Label]] = defaultdict(list)
        for message in self._final.values():
            with_id[_scoped_id(message)].append(message)
        yield from ([_live(message)] for message in self.messages if message.id is None)
        for scoped_id in dict.fromkeys(_scoped_id(message) for message in self.messages if message.id is not None):
            yield list(map(_live, with_id[scoped_id]))

    def _after_retractions(self) -> Iterator[list[Label]]:
        """Yield the lost messages without their ids, which may be retracted, and each label after a retraction."""
        for message in self.messages:
            again = replace(message, id=None, id_scope=None)
            retraction = replace(again, op="retract", label=None, sample=again.sample or "")
            yield [retraction, again] if again.op == "label" else [again]


def _scoped_id(message: Label) -> tuple[object, ...]:
    return message.id, message.id_scope, None if message.id_scope else message.context


def _live(message: Label) -> Label:
    return replace(message, time=None, backfill=False)
