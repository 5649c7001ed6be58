"""Syntax highlighting and diffs of experiments' code."""

import difflib
import keyword
import re
from html import escape

from autokg.base.text import printable
from autokg.views.report.markup import Html, tag

# A real lexer is too slow for thousands of files. Each group is named after the one-letter element that marks it.
# The pattern runs on escaped text, and cannot split an entity.
_TOKEN = re.compile(
    r"(?P<i>#.*)"
    r"""|(?P<u>"{3}[\s\S]*?(?:"{3}|\Z)|'{3}[\s\S]*?(?:'{3}|\Z)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?)"""
    rf"|\b(?:(?P<b>{'|'.join(keyword.kwlist)})\b|(?P<s>\d[\w.]*)|\w+)"
)
_CHANGES = {"+": "ins", "-": "del"}


def coloured(code: str) -> Html:
    return tag("pre.code", Html(_TOKEN.sub(_marked, escape(printable(code), quote=False))))


def difference(before: str, after: str) -> Html | None:
    """A unified diff, or None if there is no difference."""
    lines = list(difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="", n=2))[2:]
    return tag("pre.diff", tag("span", map(_changed, lines))) if lines else None


def _marked(token: re.Match[str]) -> str:
    return f"<{token.lastgroup}>{token[0]}</{token.lastgroup}>" if token.lastgroup else token[0]


def _changed(line: str) -> str:
    if line.startswith("@"):
        return tag("i", line)
    return tag(_CHANGES[line[0]], line) if line[0] in _CHANGES else f"{line}\n"
