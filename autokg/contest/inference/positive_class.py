"""Finds which of two classes is the positive one: that whose probability is submitted, or whose F1 is taken."""

import re

import pandas as pd

from autokg.base.errors import UserError
from autokg.contest.forms.classification import class_numbers
from autokg.contest.inference import overview
from autokg.contest.reading import columns
from autokg.contest.reading.tables import folded

GUESS = "a guess"

_YES = {"yes", "y", "true", "t", "positive", "pos", "present", "presence", "+"}
_NO = {"no", "n", "false", "f", "negative", "neg", "absent", "absence", "none", "normal", "-"}
_ASKS = re.compile(r"\b(?:predict|submi|estimat|output|give|provide|return|should|must|task|goal)")
_CHANCE = r"(?:probabilit(?:y|ies)|likelihood|chances?|risk|how likely)"
_DEFINES = re.compile(r"\W*(?:[=:]|(?:is|means|if|for(?! (?:each|every|all)\b)|denotes|indicates)\b)")
_NEGATION = re.compile(r"(?:\b(?:not|non|no|never)|n't)(?:\W+(?:a|an|be|being|been|have|get))*\W*$")
# A rarer class is taken for the positive one only where it is clearly rarer.
_RARE = 0.4


def find(classes: list[str], labels: pd.DataFrame, headers: list[str], text: str, told: str | None) -> tuple[int, str]:
    """Its place in `classes`, and the evidence."""
    if told is not None:
        if (place := int(class_numbers(classes, pd.Series([told]), loosely=True)[0])) < 0:
            raise UserError(f"--positive {told} is no class.", f"The classes are {classes[0]} and {classes[1]}.")
        return place, "--positive"
    names = [folded(name) for name in classes]
    if labels.shape[1] == 1:
        for sentence, is_about_scoring in sorted(overview.sentences(text), key=lambda pair: -pair[1]):
            if (is_about_scoring or _ASKS.search(folded(sentence))) and (found := _asked_for(folded(sentence), names)):
                return found[0], f'the overview says "{found[1]}"'
        for header in dict.fromkeys([*headers, *labels.columns]):
            words = folded(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", header))
            if named := _first_named(words, names, is_bare_enough=header in headers and header not in labels):
                return named[0], f"the column is called {header}"
    if (usual := _by_convention(names)) is not None:
        return usual, "as is usual for these labels"
    share = (class_numbers(classes, labels.stack(), loosely=True) == 0).mean()
    if min(share, 1 - share) < _RARE:
        return int(share > 0.5), f"{GUESS}: it is the rarer"
    return 1, f"{GUESS}: it is the later in sort order"


def _asked_for(sentence: str, names: list[str]) -> tuple[int, str] | None:
    sentence = re.sub(r"[*_]+", " ", sentence)
    for place, name in sorted(enumerate(names), key=lambda pair: -len(pair[1])):
        before = rf"{_pattern(name)}\W* (?:is|as|being) the positive\b"
        before += "" if _is_everyday(name) else rf"|{_pattern(name)}\W* {_CHANCE}"
        if found := re.search(before, sentence):
            return place ^ bool(_NEGATION.search(sentence[: found.start()])), found[0]
    leads = [r"\bpos(?:itive)? (?:class|label)\b", rf"\b{_CHANCE}\b"]
    leads += [] if any(map(_is_everyday, names)) else [r"\b1 ?(?:=|:|for|means|if|indicates)"]
    for lead in leads:
        if (start := re.search(lead, sentence)) and (
            named := _first_named(sentence[start.end() :], names, is_bare_enough=lead == leads[0])
        ):
            return named[0], " ".join(sentence[start.start() : start.end() + named[1]].split())[:100]
    return None


def _first_named(text: str, names: list[str], *, is_bare_enough: bool) -> tuple[int, int] | None:
    """The class that the text speaks of first, or the other if it is negated there, and where its name ends."""
    longest_first = sorted(range(2), key=lambda place: -len(names[place]))
    either = "|".join(f"({_pattern(names[place])})" for place in longest_first)
    for found in re.finditer(either, text):
        place, before, after = longest_first[(found.lastindex or 1) - 1], text[: found.start()], text[found.end() :]
        if re.match(rf"\W*(?:or|and|to|vs|versus|/|-)\W*(?:an? )?(?:{either}|not\b)", after):
            return None
        # A legend, such as "0 = stayed, 1 = left", names both classes and asks for neither.
        is_legend = _DEFINES.match(after) and re.search(_pattern(names[1 - place]), after)
        if is_legend and not is_bare_enough:
            return None
        is_a_value = re.search(r"(?:\b(?:is|be|being|equals?|class|label(?:led)?)\W+|=\W*|[\"'`])$", before)
        if is_bare_enough or is_a_value or not _is_everyday(names[place]):
            return place ^ bool(_NEGATION.search(before)), found.end()
    return None


def _pattern(name: str) -> str:
    """A class's name in any spacing and, for a word, with another ending: "churned" is found in "will churn"."""
    stem = re.sub(r"(?<=[a-z]{4})(?:ed|ing|ulent|e|s)$", "", name)
    ending = r"(?:[a-z]?(?:ed|ing)|e?s|e|al|ulent|imate|ure)?" if re.search(r"[a-z]{4}$", stem) else ""
    return r"(?<![\w.])" + r"[\W_]*".join(map(re.escape, re.split(r"[\s_]+", stem))) + ending + r"(?!\w|\.\d)"


def _is_everyday(name: str) -> bool:
    """Such a name turns up in any text, and counts only where it is given as a value."""
    return len(name) < 3 or name in ("yes", "true", "false", "none") or not re.search(r"[^\W\d]", name)


def _by_convention(names: list[str]) -> int | None:
    if columns.as_numbers(pd.Series(names)) is not None:
        return 1
    for place, (name, other) in enumerate((names, names[::-1])):
        is_negated = re.match(r"(?:not?|non)[\W_]", other) or other in (f"non{name}", f"not{name}", f"no{name}")
        if name in _YES or other in _NO or is_negated:
            return place
    return None
