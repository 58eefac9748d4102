"""Send files that have been read to a daemon, in agreement with the settings that it has."""

from collections.abc import Collection, Mapping
from itertools import chain

from msgspec.structs import replace

from streamctx.cli.connection import Connection, report_sending
from streamctx.cli.progress import Progress
from streamctx.cli.terminal import CommandError, say
from streamctx.config.model import ContextSettings, Repeats
from streamctx.config.service import Settings
from streamctx.core.fields import shown
from streamctx.core.label_types import DEFAULT_TYPE
from streamctx.core.messages import Label
from streamctx.files.label_file import LabelFile
from streamctx.files.overwriting import Outranked
from streamctx.ingest.declarations import unset_among
from streamctx.store.declarations import as_json

_BATCH = 5000

DECLARED = ("type", "classes", "dimensions", "options", "repeats")
"""The settings whose flags declare the files' contexts."""


def with_daemons_settings(
    settings: Settings, flags: Collection[str], known: Mapping[str, ContextSettings], repeats: Mapping[str, Repeats]
) -> Settings:
    """Return settings with the daemon's `type`, `options` and `repeats`, except where a flag sets them.

    The daemon's classes are left out, so that it is the daemon that refuses a label outside them.
    """
    if repeats and "repeats" not in flags:
        own_patterns = settings.contexts
        patterns = {name: replace(own_patterns.get(name, ContextSettings()), repeats=repeats[name]) for name in repeats}
        settings = replace(settings, contexts=own_patterns | patterns)
    declared = {}
    for context, own in known.items():
        label_type = (DEFAULT_TYPE if own.has_classes else own.type) if own.type or own.classes else None
        fields = {"type": label_type, "options": own.options, "repeats": own.repeats}
        if taken := {name: value for name, value in fields.items() if value and name not in flags}:
            declared[context] = as_json(taken)
    return settings.with_declared(declared, {})


def declarations(
    files: list[LabelFile], settings: Settings, flags: Collection[str], known: Mapping[str, ContextSettings]
) -> list[Label]:
    """Return the messages that declare the flags' settings where the daemon lacks them. Fails on a conflict."""
    messages = []
    for context in sorted({context for file in files for context in file.asked()}):
        given = settings.for_context(context).given()
        fields = {name: given[name] for name in DECLARED if name in flags and name in given}
        try:
            if fields and unset_among(fields, context, known.get(context) or ContextSettings()):
                messages.append(Label(op="context", context=context, settings=fields, if_unset=True))
        except ValueError as error:
            raise CommandError(f"{error}; nothing was sent. `streamctx context` changes a declaration") from None
    return messages


def send_files(
    connection: Connection, files: list[LabelFile], declared: list[Label], what: str, *, overwrite: bool
) -> None:
    """Send declarations and then the files' rows, which messages call `what`. Fails if any is refused or loses."""
    with Progress() as progress:
        batches = chain.from_iterable(file.messages(_BATCH) for file in files)
        total = sum(file.n_events for file in files)
        receipt = connection.send(progress.counting("sending", batches, total), declared)
    lost = Outranked(files, receipt.outranked_at)
    n_lost = len(lost.messages)

    def send_again(batches: list[list[Label]]) -> list[int]:
        again = connection.send(batches)
        receipt.rejected += again.rejected
        if again.outranked is None:
            receipt.outranked = None
        return again.outranked_at

    if overwrite:
        lost.overwrite(send_again)
    report_sending(receipt, connection.name, what)
    if n_lost > len(lost.messages):
        say(f"{n_lost - len(lost.messages):,} of them overwrote later or live events")
    if receipt.outranked is None:
        cause = "could not find out whether later or live events outrank any of them"
        if overwrite:
            raise CommandError(f"{cause}; run this again")
        say(cause)
    if lost.messages:
        raise _outranked_error(lost.messages, overwrite=overwrite)


def _outranked_error(lost: list[Label], *, overwrite: bool) -> CommandError:
    example = shown(lost[0].item or lost[0].left or lost[0].annotator)
    cause = f"{len(lost):,} of them changed nothing, as later or live events outrank them, such as for {example}"
    if overwrite:
        return CommandError(f"{cause}; those events are dated in the future, so run this again later")
    return CommandError(f"{cause}; --overwrite makes the file win")
