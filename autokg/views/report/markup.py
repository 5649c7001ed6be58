"""Builds HTML. Anything that is not already `Html` is escaped."""

from collections.abc import Iterable, Sequence
from html import escape

from autokg.base.text import printable


class Html(str):
    """Markup that needs no escaping."""


def joined(*parts: object) -> Html:
    """Parts may be text, markup or collections of parts. None and False stand for nothing."""
    return Html("".join(map(_markup, parts)))


def tag(name: str, *children: object, **attributes: object) -> Html:
    """`name` may carry classes, as in `p.note`. In an attribute's name, an underscore stands for a hyphen."""
    name, *classes = name.split(".")
    opening = f'{name} class="{" ".join(classes)}"' if classes else name
    for key, value in attributes.items():
        if value is not None and value is not False:
            opening += f' {key.replace("_", "-")}="{"" if value is True else escape(printable(str(value)))}"'
    return Html(f"<{opening}>{''.join(map(_markup, children))}</{name}>")


def card(title: str, *children: object, about: object = None) -> Html:
    return tag("div.card", tag("h3", title), tag("p.about", about) if about else None, children)


def note(*children: object) -> Html:
    return tag("p.note", children)


def command(text: str) -> Html:
    return tag("code", text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """A table. A heading that starts with > marks a numeric column."""
    kinds = [".number" if name.startswith(">") else "" for name in header]
    head = tag("tr", (tag(f"th{kind}", name.lstrip(">")) for kind, name in zip(kinds, header, strict=True)))
    body = (tag("tr", (tag(f"td{kind}", cell) for kind, cell in zip(kinds, row, strict=True))) for row in rows)
    return tag("div.scrolls", tag("table", tag("thead", head), tag("tbody", body)))


def _markup(part: object) -> str:
    if isinstance(part, Html):
        return part
    if isinstance(part, str):
        return escape(printable(part), quote=False)
    if part is None or part is False:
        return ""
    return "".join(map(_markup, part)) if isinstance(part, Iterable) else _markup(str(part))
