"""knowledge_base.json: a workspace's findings, deduplicated, each with its round and evidence."""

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
from cbr.text import fitting, is_stop_word, one_line, overlap, printable, stem, storable, words

CATEGORIES = ("insights", "failed_approaches", "papers", "forum", "notebooks")

_TOKEN = re.compile(r"(?<!\w)[-+]?\d+(?:[.,]\d+)*\w*|\w+(?:'t)?|[<>%*/+]")
# Words ignored in deduplication. Any other word may be a name, and so makes a finding distinct.
_PADDING = re.compile("also|again|really|very|quite|clearly|indeed|here|overall|we|i|found|note|seems?|us(?:e|es|ing)")
_CACHE_SIZE = 20_000


@dataclass
class Finding:
    text: str
    round: int | None = None
    # Experiments, scores or URLs that support it.
    evidence: list[str] = field(default_factory=list)


class Knowledge:
    def __init__(self, path: Path, settings: Settings | None = None, warn: Warn = to_stderr) -> None:
        self._path = path
        self._settings = settings or Settings()
        self._warn = warn

    def add(self, category: str, text: str, round: int | None = None, evidence: str = "") -> bool:
        """Add a finding. Returns False for a duplicate, which only adds its evidence to the known finding."""
        category, text, evidence = _category(category), storable(text).strip(), storable(evidence).strip()
        if not (stems := _normalised(text)):
            raise CbrError("the finding says nothing.", "Give it as a sentence, in quotes.")
        with self._opened() as lists:
            known = next((one for one in lists[category] if _normalised(one.text) == stems), None)
            if known is None:
                lists[category].append(Finding(text, round, [evidence] if evidence else []))
            elif evidence and evidence not in known.evidence:
                known.evidence.append(evidence)
            else:
                return False
            files.write_lists(self._path, lists)
        return known is None

    def findings(self, category: str | None = None) -> dict[str, list[Finding]]:
        """The findings by category, oldest first."""
        names = CATEGORIES if category is None else (_category(category),)
        with self._opened() as lists:
            return {name: lists[name] for name in names}

    def search(self, query: str, category: str | None = None) -> dict[str, list[Finding]]:
        """The findings that have any of these words, most similar first."""
        query_words = set(words(query))
        return {
            name: [one for one in _by_similarity(found, query_words) if _similarity(one, query_words)]
            for name, found in self.findings(category).items()
        }

    def render(self, query: str = "") -> str:
        """The findings for a prompt. Categories share the budget round-robin, by similarity and then by recency."""
        if not self._settings.injects:
            return ""
        query_words, budget = set(words(query)), self._settings.knowledge_budget
        columns = [
            [printable(f"- {name.replace('_', ' ')}: {line(one, 400)}") for one in _by_similarity(found, query_words)]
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


def _category(prefix: str) -> str:
    """A category, from its name or the start of it: `insight`, `failed`, `paper`."""
    start = re.sub("[- ]", "_", prefix.lower())
    found = [name for name in CATEGORIES if name.startswith(start)]
    if len(found) != 1:
        raise CbrError(f"there is no category {prefix}.", f"The categories are {', '.join(CATEGORIES)}.")
    return found[0]


@lru_cache(_CACHE_SIZE)
def _normalised(text: str) -> tuple[str, ...]:
    """The stems that identify a finding, in order: `x beats y` is not `y beats x`. A lone capital is a name."""
    stems = []
    for at, token in enumerate(_TOKEN.findall(text.replace("’", "'"))):
        word = token.casefold()
        if (at and len(token) == 1 and token.isupper()) or not (is_stop_word(word) or _PADDING.fullmatch(word)):
            stems.append(stem(word) if word.isalpha() else word)
    return tuple(stems)


def _similarity(finding: Finding, query_words: set[str]) -> float:
    return overlap(query_words, _words(" ".join([finding.text, *finding.evidence]))) if query_words else 0.0


@lru_cache(_CACHE_SIZE)
def _words(text: str) -> frozenset[str]:
    return frozenset(words(text))


def _by_similarity(findings: list[Finding], query_words: set[str]) -> list[Finding]:
    return sorted(findings, key=lambda one: _similarity(one, query_words))[::-1]
