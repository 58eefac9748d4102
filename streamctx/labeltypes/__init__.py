"""A folder for each label type, or for types that share a model. Its modules are loaded when they are first needed.

`base` says what a folder must hold. No other package imports from a folder.
"""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from streamctx.config.model import ContextSettings
from streamctx.core.fields import WrongTypeError
from streamctx.core.label_types import LABEL_TYPES, LabelType
from streamctx.core.values import Tag, Value, is_blank, tag_of
from streamctx.inference.protocols import Reading
from streamctx.labeltypes.base.codec import BankFactory, Codec
from streamctx.labeltypes.base.keys import Keys

FOLDERS = tuple(dict.fromkeys(traits.folder for traits in LABEL_TYPES.values()))


@cache
def load(folder: str, module: str) -> Any:
    """Return what one of a folder's modules exports under its own name in capitals."""
    return getattr(import_module(f"{__name__}.{folder}.{module}"), module.upper())


def folder_of(label_type: LabelType) -> Path:
    """Return the directory of a label type."""
    return Path(__file__).parent / LABEL_TYPES[label_type].folder


def codec_of(settings: ContextSettings) -> Codec:
    """Return the codec of a context's label type."""
    codec: Codec = load(settings.traits.folder, "codec")
    return codec


def bank_factory(folder: str) -> BankFactory:
    """Return what makes an empty bank for the label types of a folder."""
    factory: BankFactory = load(folder, "bank")
    return factory


def keys_of(settings: ContextSettings) -> Keys:
    """Return what names the items of a context whose labels have sides."""
    keys: Keys = load(settings.traits.folder, "keys")
    return keys


def all_keys() -> dict[str, Keys]:
    """Return the `Keys` of every folder whose labels have sides."""
    return {traits.folder: load(traits.folder, "keys") for traits in LABEL_TYPES.values() if traits.has_sides}


def read(settings: ContextSettings, label: Value) -> Reading:
    """Return what a label says, in its type's own form, or `None` for a skip.

    Raises `ValueError` with the rest of a sentence that begins with the label.

    >>> read(ContextSettings(classes=["no", "yes"]), " YES"), read(ContextSettings(type="scalar"), "2.5")
    ('yes', (2.5,))
    """
    if tag_of(label) == Tag.MARKS and not settings.traits.has_marks:
        types = " or ".join(f"--type {name}" for name, traits in LABEL_TYPES.items() if traits.has_marks)
        raise WrongTypeError(f"is a list of marks, but the context is {settings.label_type}; declare it with {types}")
    if isinstance(label, str) and settings.is_free_text:
        is_skip = not label.strip()
    else:
        is_skip = is_blank(label) and not settings.is_declared_spelling(label)
    return None if is_skip else codec_of(settings).read(settings, label)
