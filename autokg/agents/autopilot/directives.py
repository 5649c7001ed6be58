"""Directives in the user's comments: the toolkit parts that they ask for or rule out."""

import re
from collections.abc import Iterable
from dataclasses import replace

from autokg.agents.autopilot.recipe import Move, parts_in
from autokg.base.statefile import Json
from autokg.toolkit.registry import PARTS, having

# The referee blends and stacks unasked.
ENSEMBLES = re.compile(r"(?i)\b(?:stack|blend|ensembl)\w*")

_REFUSAL = re.compile(r"(?i)\b(?:no|not|don.?t|never|avoid|skip|stop|without|instead of|rather than)\b")
_KEYWORDS = {name: re.compile(rf"(?i)\b(?:{part.keywords})\b") for name, part in PARTS.items() if part.keywords}
# Every round reads all the comments again, and most name no part.
_ANY_KEYWORD = re.compile(rf"(?i)\b(?:{'|'.join(part.keywords for part in PARTS.values() if part.keywords)})\b")


def of(comment: str) -> tuple[set[str], set[str]]:
    """The parts that a comment asks for, and those that it rules out."""
    wanted: set[str] = set()
    unwanted: set[str] = set()
    if not _ANY_KEYWORD.search(comment):
        return wanted, unwanted
    for clause in re.split(r"(?i)[.;\n]|\bbut\b|(?:,|\band) (?=try|use|more|add)", comment):
        before, *after = _REFUSAL.split(clause, maxsplit=1)
        for found, text in ((wanted, before), (unwanted, "".join(after))):
            found.update(name for name, words in _KEYWORDS.items() if words.search(text))
    return wanted - unwanted, unwanted


def asked(comments: Iterable[Json]) -> set[str]:
    """The parts requested by comments that no plan has answered yet."""
    return {part for comment in comments if not comment["read"] for part in of(comment["text"])[0]}


def refused(comments: Iterable[Json]) -> set[str]:
    """The parts ruled out. A refusal holds until it is withdrawn, or a later comment asks for the part."""
    found: set[str] = set()
    for comment in comments:
        if not comment.get("withdrawn"):
            wanted, unwanted = of(comment["text"])
            found = (found - wanted) | unwanted
    return found


def without(move: Move, parts: set[str]) -> Move | None:
    """The move without these parts, or None if it cannot do without them."""
    if move.parts & parts - having("optional"):
        return None
    features, steps = (tuple(one for one in some if not parts_in(one) & parts) for some in (move.features, move.steps))
    return replace(move, features=features, steps=steps)
