"""What `send` takes from a daemon's settings of contexts, and what it declares there."""

from collections.abc import Collection, Mapping

from streamctx.cli.console import CommandError
from streamctx.config.model import ContextSettings
from streamctx.config.service import Settings
from streamctx.families.registry import DEFAULT_TYPE
from streamctx.files.label_file import LabelFile
from streamctx.ingest.declarations import unset_among
from streamctx.labels.declarations import as_json
from streamctx.messages import Label

DECLARED = ("type", "classes", "dimensions")
"""The settings whose flags declare the files' contexts."""


def with_types(settings: Settings, known: Mapping[str, ContextSettings]) -> Settings:
    """Return settings under which files are read as the daemon's types. Checking the classes is left to it."""
    types = {
        context: as_json({"type": DEFAULT_TYPE if own.has_classes else own.type})
        for context, own in known.items()
        if own.type or own.classes
    }
    return settings.with_declared(types, {})


def declarations(
    files: list[LabelFile], settings: Settings, flags: Collection[str], known: Mapping[str, ContextSettings]
) -> list[Label]:
    """Return the messages that declare what the flags say and the daemon does not know. Fails on a conflict."""
    messages = []
    for context in sorted({context for file in files for context in file.contexts & file.asked()}):
        given = settings.for_context(context).given()
        fields = {name: given[name] for name in DECLARED if name in flags and name in given}
        try:
            if fields and unset_among(fields, context, known.get(context) or ContextSettings()):
                messages.append(Label(op="context", context=context, settings=fields, if_unset=True))
        except ValueError as error:
            raise CommandError(f"{error}; nothing was sent. `streamctx context` changes a declaration") from None
    return messages
