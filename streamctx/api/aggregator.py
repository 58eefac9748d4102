"""`Aggregator`: the engine, embedded in a Python program."""

import sys
import time as wall_clock
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from streamctx.api.arguments import (
    Answer,
    FilePath,
    Name,
    Time,
    as_call,
    as_files,
    as_keywords,
    as_name,
    model_settings,
    optional_name,
    required_name,
)
from streamctx.api.writer import Writer
from streamctx.config.differences import Contrast
from streamctx.config.model import ModelName, ModelSettings, Repeats
from streamctx.core.atomic import replacing
from streamctx.core.descriptions import read_tag_filters, tag_filters
from streamctx.core.label_issues import LabelIssue
from streamctx.core.label_types import LabelType
from streamctx.core.limits import DEFAULT_LEASE, LONGEST_LEASE
from streamctx.core.messages import (
    AnnotatorCard,
    AuditItem,
    ContextCard,
    Difference,
    Label,
    Posterior,
    Rate,
    Rejection,
    Status,
    Suggestion,
)
from streamctx.core.progress import Progress
from streamctx.engine import Engine
from streamctx.engine.label_issues import likeliest_mistakes
from streamctx.engine.publish.questions import with_question_cards
from streamctx.engine.state.erasing import without
from streamctx.engine.state.listing import Listing, export
from streamctx.files import reading
from streamctx.files.options import ReadOptions
from streamctx.files.report import count
from streamctx.ingest.parse import builtin, to_label
from streamctx.store.erasures import Subject
from streamctx.store.errors import DamagedSnapshotError, NewerFormatError
from streamctx.store.formats.snapshot import check

if TYPE_CHECKING:
    import pandas as pd

_PAGE = 50_000
_MAGIC = b"streamctx aggregator\n"


class _Saved(msgspec.Struct):
    settings: ModelSettings
    received: int
    snapshot: bytes


class Aggregator:
    """Aggregates labels in this process. It converges before it gives any result. Not thread-safe.

    >>> crowd = Aggregator(classes=["cat", "dog"])
    >>> for annotator, label in [("ann", "cat"), ("bob", "cat"), ("cleo", "dog")]:
    ...     crowd.update("photo1", annotator, label)
    >>> posterior = crowd.posterior("photo1")
    >>> posterior.label, posterior.votes
    ('cat', {'cat': 2, 'dog': 1})
    >>> crowd.retract("photo1", "cleo")
    >>> crowd.posterior("photo1").n_labels
    2
    """

    def __init__(
        self,
        *,
        model: ModelName | None = None,
        type: LabelType | None = None,
        classes: Iterable[str | float] | None = None,
        clock: Callable[[], float] = wall_clock.time,
        **settings: Any,
    ) -> None:
        """Take any of the model's settings by name. Raises `ValueError` for one that is unknown or wrong."""
        self._settings = model_settings(model=model, type=type, classes=classes, **settings)
        self._clock = clock
        self._writer = Writer(Engine(self._settings, clock=clock), clock)

    def __repr__(self) -> str:
        engine, defaults = self._writer.flushed_engine(), msgspec.structs.asdict(ModelSettings())
        given = {name: value for name, value in msgspec.to_builtins(self._settings).items() if value != defaults[name]}
        n_labels, n_contexts = int(engine.fit.contexts.labels.sum()), len(engine.contexts.in_use())
        return f"<{as_call('Aggregator', given)}: {count(n_labels, 'label')} in {count(n_contexts, 'context')}>"

    @property
    def outranked(self) -> int:
        """How many writes have changed nothing, because an event that outranks them says otherwise."""
        self._writer.flushed_engine()
        return self._writer.n_outranked

    def update(
        self,
        item: Name,
        annotator: Name,
        label: Answer,
        *,
        context: Name = "default",
        time: Time = None,
        id: Name | None = None,
        id_scope: Name | None = None,
        sample: Name | None = None,
    ) -> None:
        """Record a label, in place of the annotator's earlier one of that sample; `None` is a skip."""
        names = {"id": id, "id_scope": id_scope, "sample": sample}
        self._add(context=context, item=item, annotator=annotator, label=label, time=time, **names)

    def compare(
        self,
        left: Name,
        right: Name,
        annotator: Name,
        winner: Name | None,
        *,
        prompt: Name | None = None,
        context: Name = "default",
        time: Time = None,
        id: Name | None = None,
        id_scope: Name | None = None,
        sample: Name | None = None,
    ) -> None:
        """Record which candidate won, or `"tie"`, replacing the annotator's label of that prompt, order and sample."""
        names = {"left": left, "right": right, "prompt": prompt, "id": id, "id_scope": id_scope, "sample": sample}
        self._add(context=context, annotator=annotator, label=winner, time=time, **names)

    def predict(
        self,
        item: Name,
        model: Name,
        probabilities: Mapping[Any, float] | None,
        *,
        context: Name = "default",
        time: Time = None,
        id: Name | None = None,
    ) -> None:
        """Record a model's probabilities as a prior for an item, or withdraw them with `None`."""
        self._add(op="predict", context=context, item=item, annotator=model, label=probabilities, time=time, id=id)

    def update_many(
        self, messages: Iterable[Label | Mapping[str, Any]], *, context: Name = "default"
    ) -> list[Rejection]:
        """Record label messages of any `op`, and return those that were refused; the others count."""
        if isinstance(messages, Mapping | Label | str | bytes):
            raise TypeError("`messages` is an iterable of messages; put a single one in a list")
        return self._writer.add_many(messages, as_name(context))

    def update_from(
        self,
        path: "FilePath | Iterable[FilePath] | pd.DataFrame",
        *,
        gold: bool = False,
        context: Name = "default",
        repeats: Repeats | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> list[str]:
        """Record files or a data frame, as `aggregate` reads them. Return what was assumed or skipped, a line each.

        `options` stand for its flags, such as `wide=True`. With `overwrite`, the rows win over events that outrank
        them. Raises `ValueError`, having recorded nothing, if a file cannot be read.
        """
        how = ReadOptions(gold=gold, context=as_name(context), **options)
        if not (paths := as_files(path)):
            raise ValueError("there is no file to read")
        settings = self._writer.flushed_engine().settings
        if repeats is not None:
            for_the_file = msgspec.structs.replace(settings, repeats=model_settings(repeats=repeats).repeats)
            settings = for_the_file.with_declared(settings.declared, settings.closed)
        file = reading.read(paths, settings, how, began=self._writer.now())
        lines = [line for report in file.reports for line in report.lines()]
        if n_outranked := self._writer.add_file(file, overwrite=overwrite):
            advice = "" if overwrite else "; overwrite=True makes them win"
            lines.append(f"{count(n_outranked, 'row')} lost to later or live events{advice}")
        return lines

    def retract(
        self,
        item: Name | None = None,
        annotator: Name | None = None,
        *,
        context: Name | None = None,
        time: Time = None,
        id: Name | None = None,
        id_scope: Name | None = None,
        sample: Name | None = None,
    ) -> None:
        """Take back an annotator's samples of an item or one of them, all labels of an item, or all with an `id`.

        An item is in `default` unless a context is given. An `id` with no context or scope is taken back everywhere.
        """
        names = {"id": id, "id_scope": id_scope, "sample": sample}
        self._add(op="retract", context=context, item=item, annotator=annotator, time=time, **names)

    def gold(
        self, item: Name, label: Answer, *, context: Name = "default", time: Time = None, sampled: bool = False
    ) -> None:
        """Give an item's known answer, or withdraw it with `None`. It is `sampled` if the item was drawn at random."""
        self._add(op="gold", context=context, item=item, label=label, time=time, sampled=sampled)

    def add_item(
        self,
        item: Name,
        *,
        context: Name = "default",
        text: str | None = None,
        url: str | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """Make an item known, so that it can be assigned before it has a label. `tags` alone keep its text."""
        self._add(op="item", context=context, item=item, text=text, url=url, tags=tags)

    def declare(self, context: Name, *, closed: bool | None = None, **settings: Any) -> None:
        """Change some of a context's settings, where `None` unsets one; or close it, which freezes its results."""
        self._writer.flushed_engine()
        self._add(op="context", context=context, settings=settings, closed=closed)
        if closed:
            self._converged()

    def delete_context(self, context: Name) -> None:
        """Forget a context, with its labels, its declared settings and its options."""
        self._erase("context", self._writer.flushed_engine().settings.with_options(required_name("context", context)))

    def erase_annotator(self, annotator: Name) -> None:
        """Forget an annotator and all their labels."""
        self._erase("annotator", [required_name("annotator", annotator)])

    def exclude(self, annotator: Name, *, context: Name | None = None, since: Time = None) -> None:
        """Leave out an annotator's labels, or those from a time on: in one context or in all."""
        self._add(op="exclude", context=context, annotator=annotator, since=since)

    def include(self, annotator: Name, *, context: Name | None = None) -> None:
        """Count an excluded annotator's labels again: in one context or in all."""
        self._add(op="include", context=context, annotator=annotator)

    def posterior(self, item: Name, *, context: Name = "default") -> Posterior | None:
        """Return an item's posterior, or `None` if it has no label, prediction or gold."""
        return self._converged().posteriors.get(as_name(context), as_name(item))

    def posteriors(
        self, *, context: Name | None = None, status: Status | None = None, tags: Mapping[str, Any] | None = None
    ) -> list[Posterior]:
        """Return the posteriors of all items, or of those in one context, with one status or with all of some tags."""
        wanted: dict[str, Any] = {"context": optional_name(context), "status": status}
        wanted["tags"] = read_tag_filters(tag_filters({name: builtin(value) for name, value in (tags or {}).items()}))
        engine, found = self._converged(), []
        cursor: int | None = 0
        while cursor is not None:
            page, cursor = engine.posteriors.page(cursor=cursor, limit=_PAGE, **wanted)
            found += page
        return found

    def ranking(self, *, context: Name | None = None) -> list[Posterior]:
        """Return a context's posteriors that have a score, the highest first: by default, the only context's."""
        return self._converged().posteriors.ranking(self._or_only(context), limit=sys.maxsize // 2)[0]

    def rates(self, *, by: str, context: Name | None = None) -> dict[str, dict[str, Rate]]:
        """Return the rate of each class, for each value of a tag. Raises `ValueError` if there are none."""
        return self._converged().by_tag.rates(self._or_only(context), as_name(by))().rates

    def difference(
        self, label: Any = None, *, by: str, a: Any, b: Any, pair_by: str | None = None, context: Name | None = None
    ) -> Difference:
        """Return the rate of `label`, or else the mean, where the tag `by` is `b`, less that where it is `a`.

        With `pair_by`, only items that share a value of that tag are compared. Raises `ValueError` if there are none.
        """
        contrast = Contrast.of(builtin(label), by=by, a=builtin(a), b=builtin(b), pair_by=pair_by)
        return self._converged().by_tag.difference(self._or_only(context), contrast)()

    def annotators(self, *, context: Name | None = None) -> list[AnnotatorCard]:
        """Return the scorecards, the most trusted first: over all contexts, or in one."""
        return self._converged().cards.annotators(context=optional_name(context))

    def contexts(self) -> list[ContextCard]:
        """Return a summary of each context."""
        engine = self._converged()
        return with_question_cards(engine.cards.contexts(), engine.settings)

    def suggest(self, annotator: Name, *, context: Name | None = None, limit: int = 10) -> list[Suggestion]:
        """Return the open items, or pairs of them, on which this annotator's label is expected to tell most."""
        return self._converged().assigner.suggest(as_name(annotator), context=optional_name(context), limit=limit)

    def assign(
        self, annotator: Name, *, context: Name | None = None, limit: int = 10, lease: float = DEFAULT_LEASE
    ) -> list[Suggestion]:
        """Suggest items, allowing for other annotators' leases, and reserve them for `lease` seconds."""
        if limit < 1 or not 0 < lease <= LONGEST_LEASE:
            raise ValueError(f"`limit` must be above 0, and `lease` above 0 and at most {LONGEST_LEASE:.0f} seconds")
        name = required_name("annotator", annotator)
        return self._converged().assigner.assign(name, context=optional_name(context), limit=limit, seconds=lease)[0]

    def audit(self, *, context: Name | None = None, limit: int = 100, pair_by: str | None = None) -> list[AuditItem]:
        """Draw items at random, to be answered with sampled gold. Those that share a value of `pair_by` go together."""
        return self._writer.flushed_engine().assigner.audit(self._or_only(context), limit, optional_name(pair_by))

    def labels(
        self, *, context: Name | None = None, item: Name | None = None, annotator: Name | None = None
    ) -> list[Label]:
        """Return the labels, skips and predictions that stand."""
        listing = Listing(context=optional_name(context), item=optional_name(item), annotator=optional_name(annotator))
        return list(listing.all(self._writer.flushed_engine().labels))

    def label_issues(
        self, *, context: Name | None = None, annotator: Name | None = None, limit: int = 100
    ) -> list[LabelIssue]:
        """Return the labels that are likeliest to be mistakes, each with `suggested` and `p_wrong`."""
        if limit < 1:
            raise ValueError("`limit` must be above 0")
        listing = Listing(context=optional_name(context), annotator=optional_name(annotator))
        return likeliest_mistakes(self._converged(), listing, limit)().messages()

    def export(self, *, context: Name | None = None) -> Iterator[Label]:
        """Yield the messages that give the same settings, items, gold, exclusions and labels elsewhere."""
        return export(self._writer.flushed_engine().labels, optional_name(context))

    def save(self, path: FilePath) -> None:
        """Write the settings, the labels and the fit to a file, which is replaced only once it is complete."""
        saved = self._saved()
        with replacing(Path(path)) as file:
            file.write(_MAGIC)
            file.write(msgspec.msgpack.encode(saved))

    @classmethod
    def load(cls, path: FilePath, *, clock: Callable[[], float] = wall_clock.time) -> Self:
        """Open a file that `save` wrote. Raises `ValueError` if the file is damaged, or from a newer release."""
        data = Path(path).read_bytes()
        if not data.startswith(_MAGIC):
            raise ValueError(f"{path} is not a saved aggregator")
        try:
            saved = msgspec.msgpack.decode(memoryview(data)[len(_MAGIC) :], type=_Saved)
            check(saved.snapshot)
        except (msgspec.DecodeError, UnicodeError, DamagedSnapshotError, NewerFormatError) as error:
            raise ValueError(f"{path} is damaged, or from a newer release: {error}") from None
        aggregator = cls.__new__(cls)
        aggregator._restore(saved, clock)
        return aggregator

    def __getstate__(self) -> tuple[bytes, Callable[[], float], int]:
        """Let `pickle` and `copy` keep what `save` does, the clock and `outranked`."""
        return msgspec.msgpack.encode(self._saved()), self._clock, self.outranked

    def __setstate__(self, state: tuple[bytes, Callable[[], float], int]) -> None:
        data, clock, n_outranked = state
        self._restore(msgspec.msgpack.decode(data, type=_Saved), clock)
        self._writer.n_outranked = n_outranked

    def _saved(self) -> _Saved:
        return _Saved(self._settings, self._writer.received, self._converged().snapshots.take([0])[0])

    def _restore(self, saved: _Saved, clock: Callable[[], float]) -> None:
        self._settings, self._clock = saved.settings, clock
        engine = Engine(saved.settings, clock=clock)
        engine.snapshots.restore([saved.snapshot])
        self._writer = Writer(engine, clock, saved.received)

    def _add(self, **fields: object) -> None:
        for rejection in self._writer.add(to_label(fields)):
            raise ValueError(as_keywords(rejection.reason))

    def _erase(self, subject: Subject, names: list[str]) -> None:
        engine = Engine(self._settings, clock=self._clock)
        engine.apply(without(self._writer.flushed_engine().fit, subject, names))
        self._writer.write_to(engine)

    def _or_only(self, context: Name | None) -> str:
        if context is None:
            return self._writer.flushed_engine().contexts.only()
        return as_name(context)

    def _converged(self) -> Engine:
        engine = self._writer.flushed_engine()
        with Progress(logs=False) as progress:
            engine.converge(progress.converging(self._settings.tolerance))
        return engine
