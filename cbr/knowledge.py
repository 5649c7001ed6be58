"""knowledge_base.json: what one workspace has found out, each finding once, with its round and evidence."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

from cbr import files
from cbr.errors import CbrError, Warn, to_stderr
from cbr.settings import Settings
from cbr.text import fitting, is_filler, one_line, overlap, printable, stem, storable, words

CATEGORIES = ("insights", "failed_approaches", "papers", "forum", "notebooks")

_TOKEN = re.compile(r"(?<!\w)[-+]?\d+(?:[.,]\d+)*\w*|\w+(?:'t)?|[<>%*/+]")
# Words that can come and go without changing a finding. Any other word may be a name, and so makes a new one.
_PADDING = re.compile("also|again|really|very|quite|clearly|indeed|here|overall|we|i|found|note|seems?|us(?:e|es|ing)")
# A run looks at every finding several times a round.
_MOST_REMEMBERED = 20_000


@dataclass
class Finding:
    text: str
    round: int | None = None
    # Experiments, scores or addresses that bear it out.
    evidence: list[str] = field(default_factory=list)


class Knowledge:
    def __init__(self, path: Path, settings: Settings | None = None, warn: Warn = to_stderr) -> None:
        self._path = path
        self._settings = settings or Settings()
        self._warn = warn

    def add(self, category: str, text: str, round: int | None = None, evidence: str = "") -> bool:
        """False where the category has this finding already, which then gains only the evidence."""
        category, text, evidence = _category(category), storable(text).strip(), storable(evidence).strip()
        if not (gist := _gist(text)):
            raise CbrError("the finding says nothing.", "Give it as a sentence, in quotes.")
        with self._opened() as lists:
            known = next((one for one in lists[category] if _gist(one.text) == gist), None)
            if known is None:
                lists[category].append(Finding(text, round, [evidence] if evidence else []))
            elif evidence and evidence not in known.evidence:
                known.evidence.append(evidence)
            else:
                return False
            files.write_lists(self._path, lists)
        return known is None

    def findings(self, category: str | None = None) -> dict[str, list[Finding]]:
        """By category, oldest first."""
        names = CATEGORIES if category is None else (_category(category),)
        with self._opened() as lists:
            return {name: lists[name] for name in names}

    def search(self, query: str, category: str | None = None) -> dict[str, list[Finding]]:
        """The findings that have any of these words, the nearest first."""
        asked = set(words(query))
        return {
            name: [one for one in _nearest_first(found, asked) if _nearness(one, asked)]
            for name, found in self.findings(category).items()
        }

    def render(self, query: str = "") -> str:
        """For a brief. The categories take turns at the budget, each with its nearest and then its latest."""
        if not self._settings.injects:
            return ""
        asked, budget = set(words(query)), self._settings.knowledge_budget
        columns = [
            [printable(f"- {name.replace('_', ' ')}: {line(one, 400)}") for one in _nearest_first(found, asked)]
            for name, found in self.findings().items()
        ]
        kept = set(fitting((one for turn in zip_longest(*columns) for one in turn if one), budget))
        return "\n".join(dict.fromkeys(one for column in columns for one in column if one in kept))

    @contextmanager
    def _opened(self) -> Iterator[dict[str, list[Finding]]]:
        with files.locked(self._path.with_name(f".{self._path.name}.lock")):
            yield files.read_lists(self._path, CATEGORIES, Finding, self._warn)


def line(finding: Finding, width: int) -> str:
    notes = [] if finding.round is None else [f"round {finding.round}"]
    notes += [one_line("; ".join(finding.evidence), width // 2)] if finding.evidence else []
    return one_line(finding.text, width) + (f" ({'; '.join(notes)})" if notes else "")


def _category(spoken: str) -> str:
    """A category, from its name or the start of it: `insight`, `failed`, `paper`."""
    start = re.sub("[- ]", "_", spoken.lower())
    found = [name for name in CATEGORIES if name.startswith(start)]
    if len(found) != 1:
        raise CbrError(f"there is no category {spoken}.", f"The categories are {', '.join(CATEGORIES)}.")
    return found[0]


@lru_cache(_MOST_REMEMBERED)
def _gist(text: str) -> tuple[str, ...]:
    """In order, since `x beats y` is not `y beats x`. A lone capital after the start is a name, as in `column A`."""
    gist = []
    for at, token in enumerate(_TOKEN.findall(text.replace("’", "'"))):
        word = token.casefold()
        if (at and len(token) == 1 and token.isupper()) or not (is_filler(word) or _PADDING.fullmatch(word)):
            gist.append(stem(word) if word.isalpha() else word)
    return tuple(gist)


def _nearness(finding: Finding, asked: set[str]) -> float:
    return overlap(asked, _words(" ".join([finding.text, *finding.evidence]))) if asked else 0.0


@lru_cache(_MOST_REMEMBERED)
def _words(text: str) -> frozenset[str]:
    return frozenset(words(text))


def _nearest_first(findings: list[Finding], asked: set[str]) -> list[Finding]:
    return sorted(findings, key=lambda one: _nearness(one, asked))[::-1]
