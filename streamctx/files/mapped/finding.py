"""Decide whether a table is read by paths, and by which."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from streamctx.core.fields import listed, shown
from streamctx.files.answers import Layout
from streamctx.files.cells.values import structure
from streamctx.files.errors import MissingColumnError, flag
from streamctx.files.formats.records import Records
from streamctx.files.formats.table import Table
from streamctx.files.layouts import raters
from streamctx.files.layouts.columns import NAMEABLE, Naming, escaped, item_rank, name_key
from streamctx.files.layouts.other_columns import VERDICTS
from streamctx.files.mapped import flattening, formats
from streamctx.files.mapped.formats import Format, Paths
from streamctx.files.options import ReadOptions

_PATH = re.compile(r"[*\[+|]|^(key|value|constant):")
_BY_ANNOTATOR = {"annotator": "key:*", "item": "key:*.*", "label": "*.*"}
_BY_ITEM = {"item": "key:*", "annotator": "key:*.*", "label": "*.*"}
_RECORDS_SEARCHED = 20


def find_mapped(table: Table, options: ReadOptions) -> Layout | None:
    """Return a layout if the user gave a path, or the keys show a format. Raises `MissingColumnError` in doubt."""
    header, keys = table.header, set(map(name_key, table.header))
    if options.gold or options.has_label_columns or "op" in header:
        return None
    unknown = [name for name in options.columns.values() if name and name not in header]
    paths = [name for name in unknown if _PATH.search(name) or ("." in name and name_key(name) not in keys)]
    found = _declared(table, options) or (None if "label" in options.columns else _nested(table))
    if not (found or paths or options.rankings or options.anonymous or options.columns.get("error")):
        return None
    for name in (name for name in unknown if name not in paths and name_key(name) not in keys):
        raise MissingColumnError(f"there is no column {shown(name)} among {listed(header)}")
    found = found or Format("records", (), {})
    named = {**options.columns, **{name: name for name in options.tag_columns}}
    named = {field: escaped(name) if name in header else name for field, name in named.items()}
    votes = [{**found.paths, **vote, **named} for vote in found.votes[: 1 if "label" in named else None]]
    usual = _usual_paths(header, votes[0], options, is_declared=bool(found.keys))
    votes = [{field: path for field, path in (usual | vote).items() if path} for vote in votes]
    if "label" not in votes[0]:
        raise MissingColumnError("found no label column; name it, or a path to it, with --label-column")
    return Layout(table, partial(flattening.read, table, found._replace(votes=votes)))


def _usual_paths(header: list[str], given: Paths, options: ReadOptions, *, is_declared: bool) -> dict[str, str]:
    """Return the columns of the fields that have no path. A plain table keeps its other columns, to be checked."""
    is_flat = "*" not in given.get("label", "")
    fields = {"context", "item", "annotator", "label", *["time", "sample"] * is_flat}
    naming = Naming.of(replace(options, columns=dict.fromkeys(given, "")))
    places = naming.locate(header, sorted(fields - ({"item"} if "prompt" in given else set())))
    found = {field: escaped(header[place]) for field, place in places.items()}
    ids = [name for name in header if item_rank(name) is not None and not raters.has_role(name)]
    if ids and not ({"item", "left"} & {*found, *given} or options.names_items_by_tags):
        found["item"] = escaped(min(ids, key=lambda name: name_key(name) not in ("id", "pairid")))
    in_use = {*map(name_key, [*found.values(), *given.values(), *options.tag_columns]), *NAMEABLE}
    others = [name for name in header if name and name_key(name) not in in_use]
    return found | {name: escaped(name) for name in others if is_flat and not is_declared}


def _declared(table: Table, options: ReadOptions) -> Format | None:
    """Return a table's format, unless it has sides and the settings or the flags ask for labels of single items."""
    found = formats.of(table.header)
    wants_items = options.settings.for_context(options.context).type or options.columns.get("item")
    return None if found and found.has_sides and wants_items and not options.sides else found


def _nested(table: Table) -> Format | None:
    """Return the paths of votes that are nested under their usual names. Raises `MissingColumnError` for others."""
    records = [dict(zip(table.header, map(structure, row), strict=True)) for row in table.head()[:_RECORDS_SEARCHED]]
    root = records[0] if isinstance(table, Records) and len(records) == 1 else {}
    is_keyed = {*map(type, root.values())} in ([{dict}, {list}] if len(root) > 1 else [{dict}])
    lists = list(_lists_of_votes(list(root.values()), "*") if is_keyed else _lists_of_votes(records, ""))
    lists = [{"item": "key:*"} | paths if is_keyed else paths for paths in lists]
    own = Naming({}).candidates("label", table.header)
    if own and Naming({}).has("annotator", table.header):  # a plain table, unless its judges' verdicts are nested
        lists = [paths for paths in lists if name_key(paths["label"].rpartition(".")[2]) in VERDICTS]
    if len(lists) == 1 and "annotator" in lists[0] and not own:
        return Format("nested votes", (), lists[0])
    readings: dict[str, Paths] = {f"if each {shown(paths['label'])} is a vote": paths for paths in lists}
    if lists and own:
        readings[f"if the label is {shown(table.header[own[0]])}"] = {"label": table.header[own[0]]}
    elif is_keyed and not lists:
        inner = {key for value in root.values() if isinstance(value, dict) for key in value}
        by_role = [all(map(raters.has_role, names)) for names in (root, inner)]
        if inner and by_role[0] != by_role[1]:
            return Format("votes by annotator and item", (), _BY_ANNOTATOR if by_role[0] else _BY_ITEM)
        readings = _keyed_readings(list(root.values()))
    if readings:
        flags = {what: _flags(paths) for what, paths in readings.items()}
        raise MissingColumnError("its keys do not show which of its nested values are votes", flags)
    return None


def _keyed_readings(values: list[Any]) -> dict[str, Paths]:
    """Return what an object could be whose values are all lists, or all objects."""
    inner = [(escaped(key), own) for value in values if isinstance(value, dict) for key, own in value.items()]
    if len({type(own) if isinstance(own, list | dict) else None for _, own in inner}) == 1:
        return {"if it goes by annotator, then item": _BY_ANNOTATOR, "if it goes by item, then annotator": _BY_ITEM}
    votes = [{"label": f"*.{key}[*]"} for key, own in inner if isinstance(own, list)]
    votes += [{"label": f"*.{key}.*", "annotator": f"key:*.{key}.*"} for key, own in inner if isinstance(own, dict)]
    return {f"if each {shown(own['label'])} is a vote": {"item": "key:*"} | own for own in votes or [{"label": "*[*]"}]}


def _lists_of_votes(values: list[Any], path: str) -> Iterator[dict[str, str]]:
    """Yield the fields' paths for each list, in or among some values, whose objects have a label and are no marks."""
    objects = [value for value in values if isinstance(value, dict)]
    nested = dict.fromkeys(key for own in objects for key, value in own.items() if isinstance(value, list))
    for key in nested:
        yield from _lists_of_votes([own.get(key) for own in objects], f"{path}.{escaped(key)}".lstrip("."))
    votes = [vote for value in values if isinstance(value, list) for vote in value if isinstance(vote, dict)]
    keys = list(dict.fromkeys(chain.from_iterable(votes)))
    ids = [f"{path}[*].{escaped(key)}" for key in keys if item_rank(key) is not None and not raters.has_role(key)]
    inner = [paths for paths in _lists_of_votes(votes, f"{path}[*]") if "annotator" in paths] if ids else []
    if inner:  # the list's own objects are items
        yield from ({"item": ids[0]} | paths for paths in inner)
        return
    verdict = next((key for key in keys if name_key(key) in VERDICTS), None)
    with suppress(ValueError):
        places = Naming({"label": verdict} if verdict else {}).locate(keys, ("item", "annotator", "label", "sample"))
        if "label" in places and not any(key.startswith(("start", "box", "bbox")) for key in keys):
            yield {field: f"{path}[*].{escaped(keys[place])}" for field, place in places.items()}


def _flags(paths: Mapping[str, str]) -> list[str]:
    return [word for field, path in paths.items() for word in flag(f"--{field}-column", path)]
