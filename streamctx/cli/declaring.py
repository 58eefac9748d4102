"""What `send` takes from a daemon's settings of contexts, and what it declares there."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from streamctx.cli.terminal import CommandError
from streamctx.config.model import ContextSettings, Repeats
from streamctx.config.service import Settings
from streamctx.core.label_types import DEFAULT_TYPE
from streamctx.core.messages import Label
from streamctx.files.label_file import LabelFile
from streamctx.ingest.declarations import unset_among
from streamctx.store.declarations import as_json

DECLARED = ("type", "classes", "dimensions", "options", "repeats")
"""The settings whose flags declare the files' contexts."""


def with_known(
    settings: Settings, flags: Collection[str], known: Mapping[str, ContextSettings], repeats: Mapping[str, Repeats]
) -> Settings:
    """Return settings under which files are read as the daemon would, but for the flags and its classes."""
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
    """Return the messages that declare what the flags say and the daemon does not know. Fails on a conflict."""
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
