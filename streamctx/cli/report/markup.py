"""Build HTML. Strings only ever become text."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element

from streamctx.cli.terminal import printable

Child: TypeAlias = "Element | str | Iterable[Child] | None"

_LONGEST_NAME = 120


def element(tag: str, *children: Child, **attributes: object) -> Element:
    """Return an element. In an attribute's name, `_` stands for `-`, and a last one is dropped."""
    made = Element(tag, {name.rstrip("_").replace("_", "-"): str(value) for name, value in attributes.items()})
    _append(made, children)
    return made


def _append(parent: Element, child: Child) -> None:
    if isinstance(child, Element):
        parent.append(child)
    elif isinstance(child, str) and len(parent):
        parent[-1].tail = (parent[-1].tail or "") + child
    elif isinstance(child, str):
        parent.text = (parent.text or "") + child
    elif child is not None:
        for each in child:
            _append(parent, each)


def name(text: str) -> Element:
    """Return a user's text, isolated so that it cannot reorder what is around it."""
    return element("bdi", printable(text[:_LONGEST_NAME]), "…" * (len(text) > _LONGEST_NAME))


def note(*children: Child) -> Element:
    return element("p", *children, class_="muted")


def section(kind: str, title: Child, *children: Child) -> Element:
    return element("section", element("h3", title), *children, class_=kind)


def table(titles: Sequence[Child], rows: Iterable[Sequence[Child]]) -> Element:
    """Return a table that scrolls by itself on a narrow screen."""
    head = element("thead", element("tr", (element("th", title, scope="col") for title in titles)))
    body = element("tbody", (element("tr", (element("td", cell) for cell in row)) for row in rows))
    return element("div", element("table", head, body), class_="scrolling")
