"""Styled lines of a known width. All text enters the dashboard through `line`, which never parses markup."""

from itertools import zip_longest

from rich.console import Console
from rich.text import Text

from autokg.base.text import printable

Part = str | tuple[str, str] | Text

_MEASURE = Console(color_system=None)


def line(*parts: Part) -> Text:
    """Join plain texts, (text, style) pairs and other lines."""
    joined = Text(end="")
    for part in parts:
        if isinstance(part, Text):
            joined.append_text(part)
        else:
            text, style = (part, "") if isinstance(part, str) else part
            joined.append(printable(text).replace("\t", "    ").replace("\n", " "), style or None)
    return joined


def fit(text: Text, width: int) -> Text:
    """Truncate or pad to exactly `width` cells."""
    fitted = text.copy() if width > 0 else Text()
    fitted.truncate(max(0, width), overflow="ellipsis", pad=True)
    return fitted


def apart(left: Text, right: Text, width: int) -> Text:
    """Align one text left and one right. The left one is truncated to fit."""
    return line(fit(left, width - right.cell_len - 1), " ", right)


def wrap(text: Text, width: int, most: int | None = None) -> list[Text]:
    """Wrap to `width`. Beyond `most` lines the text is truncated with an ellipsis."""
    if text.cell_len <= width:
        return [text]
    if most == 1:
        return [fit(text, width)]
    wrapped = list(text.wrap(_MEASURE, max(2, width), overflow="fold"))
    if most and len(wrapped) > most:
        wrapped[most - 1].rstrip()
        wrapped[most - 1 :] = [fit(line(wrapped[most - 1], "…"), width)]
    return wrapped


def block(lines: list[Text], width: int, height: int) -> list[Text]:
    """Truncate or pad to a rectangle."""
    return [fit(text, width) for text in [*lines, *[Text()] * height][: max(0, height)]]


def beside(left: list[Text], width: int, gap: Part, right: list[Text]) -> list[Text]:
    return [line(fit(first, width), gap, second) for first, second in zip_longest(left, right, fillvalue=Text())]


def heading(title: str, width: int) -> Text:
    return line((title, "bold"), (" " + "─" * (width - len(title) - 1), "dim"))
