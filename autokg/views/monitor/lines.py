"""Styled lines of a known width. All text enters the dashboard through `line`, which takes none of it for markup."""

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
    """Cut or padded to exactly this many cells."""
    fitted = text.copy() if width > 0 else Text()
    fitted.truncate(max(0, width), overflow="ellipsis", pad=True)
    return fitted


def apart(left: Text, right: Text, width: int) -> Text:
    """One at each end of a line. The left gives way."""
    return line(fit(left, width - right.cell_len - 1), " ", right)


def wrap(text: Text, width: int, most: int | None = None) -> list[Text]:
    """Over as many lines as it needs, or over `most`, of which the last then ends in an ellipsis."""
    if text.cell_len <= width:
        return [text]
    if most == 1:
        return [fit(text, width)]
    folded = list(text.wrap(_MEASURE, max(2, width), overflow="fold"))
    if most and len(folded) > most:
        folded[most - 1].rstrip()
        folded[most - 1 :] = [fit(line(folded[most - 1], "…"), width)]
    return folded


def block(lines: list[Text], width: int, height: int) -> list[Text]:
    """Cut or padded to a rectangle."""
    return [fit(text, width) for text in [*lines, *[Text()] * height][: max(0, height)]]


def beside(left: list[Text], width: int, gap: Part, right: list[Text]) -> list[Text]:
    return [line(fit(first, width), gap, second) for first, second in zip_longest(left, right, fillvalue=Text())]


def heading(title: str, width: int) -> Text:
    return line((title, "bold"), (" " + "─" * (width - len(title) - 1), "dim"))
