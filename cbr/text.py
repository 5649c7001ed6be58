"""Tokenising, and making text safe to store and to show."""

import hashlib
import math
import os
import re
from collections.abc import Iterable, Set

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SHORTEST_SECRET = 8
_STOP = re.compile("an?|the|is|are|was|were|be|been|it|its|this|that|of|to|in|on|for|and|by|as|at|with|ha[sd]|have")


def printable(text: str) -> str:
    """Escape control characters, so that a terminal shows an escape sequence instead of executing it."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def storable(text: str) -> str:
    """Valid UTF-8, with the value of each secret variable replaced by its name."""
    for name, value in sorted(os.environ.items(), key=lambda item: -len(item[1])):
        if len(value) >= _SHORTEST_SECRET and value in text and _SECRET_NAME.search(name):
            text = text.replace(value, f"[{name}]")
    return text.encode(errors="backslashreplace").decode()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def is_stop_word(word: str) -> bool:
    return _STOP.fullmatch(word) is not None


def stem(word: str) -> str:
    return re.sub(r"(?<=[a-z]{3})(?:ing|e[ds]?|s)$", "", word)


def words(text: str) -> list[str]:
    """Stemmed tokens without stop words. CamelCase and snake_case are split."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).casefold()
    return [stem(word) for word in re.findall(r"[^\W_]+", spaced) if not is_stop_word(word)]


def overlap(first: Set[str], second: Set[str]) -> float:
    """The cosine similarity of two sets."""
    return len(first & second) / math.sqrt(len(first) * len(second)) if first and second else 0.0


def one_line(text: str, width: int = 200) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= width else flat[: max(0, width - 1)] + "…"[:width]


def bullets(page: str, title: str) -> list[str]:
    """The items of the Markdown lists under each heading that begins with this pattern, subheadings included."""
    sections = re.findall(rf"(?ims)^(#+)\s*{title}\b[^\n]*\n(.*?)(?=^(?!\1#)#|\Z)", page)
    return re.findall(r"(?m)^(?:[-*]|\d+\.)\s+(.+(?:\n[ \t]+\S.*)*)", "\n".join(body for _, body in sections))


def clip(text: str, limit: int) -> str:
    """At most `limit` characters: the start and the end, since errors and conclusions tend to come last."""
    mark = "\n[… cut …]\n"
    if len(text) <= limit or limit < 2 * len(mark):
        return text[: max(0, limit)]
    half = (limit - len(mark)) // 2
    return text[:half] + mark + text[-half:]


def fitting(blocks: Iterable[str], budget: int) -> list[str]:
    """The blocks that fit the budget whole, in order, counting a line break for each."""
    kept = []
    for block in blocks:
        if len(block) < budget:
            kept.append(block)
            budget -= len(block) + 1
    return kept
