"""The latest failures, grouped by error signature, with the fix where one followed. They are matched by words."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cbr import files
from cbr.cases import Experiment, Problem, case_id
from cbr.errors import Warn
from cbr.likeness import similarity
from cbr.text import one_line, overlap, storable, words

KEPT = 200
_DIFF_LINES = 24


@dataclass
class Failure:
    id: str
    created: str
    problem: Problem
    name: str
    error: str
    source: str
    fix: str | None = None


@dataclass
class Group:
    signature: str
    count: int
    # The latest that has a fix, or else the latest.
    example: Failure


class Failures:
    def __init__(self, root: Path, warn: Warn) -> None:
        self._path = root / "failures.json"
        self._warn = warn

    def all(self) -> list[Failure]:
        """Oldest first."""
        with self._opened() as known:
            return known

    def record_all(self, problem: Problem, failed: Sequence[Experiment]) -> None:
        self.merge(
            Failure(case_id(one.key), files.now(), problem, one.name, storable(one.error or ""), storable(one.source))
            for one in failed[-KEPT:]
        )

    def merge(self, failures: Iterable[Failure]) -> int:
        """Add the unknown failures, and return how many of them are recent enough to be kept."""
        with self._opened() as known:
            seen = {one.id for one in known}
            new = {one.id: one for one in failures if one.id not in seen}
            kept = sorted([*known, *new.values()], key=lambda one: one.created)[-KEPT:]
            if new:
                files.write_lists(self._path, {"failures": kept})
            return sum(one.id in new for one in kept)

    def record_fixes(self, sources: Mapping[str, str]) -> int:
        """Store the diff to the source that then worked, by failure key. The first fix stays. Returns the count."""
        if not (by_id := {case_id(key): source for key, source in sources.items()}):
            return 0
        with self._opened() as known:
            unfixed = [failure for failure in known if failure.id in by_id and not failure.fix]
            for failure in unfixed:
                failure.fix = _diff(failure.source, storable(by_id[failure.id])) or None
            if noted := sum(bool(failure.fix) for failure in unfixed):
                files.write_lists(self._path, {"failures": known})
        return noted

    def forget(self, competition: str) -> None:
        with self._opened() as known:
            kept = [one for one in known if one.problem.competition != competition]
            files.write_lists(self._path, {"failures": kept})

    def relevant(self, problem: Problem, query: str, exclude: Collection[str], threshold: float) -> list[Group]:
        """Groups from similar tasks, and from any task if the query (a plan or an error) contains their words."""
        query_words, ranked = set(words(query)), []
        for members in _by_signature(one for one in self.all() if one.problem.competition not in exclude):
            group = _group(members)
            task_similarity = max(similarity(problem, one.problem) for one in members)
            error_words = set(words(group.signature))
            if task_similarity >= threshold or (
                error_words and len(error_words & query_words) >= 0.8 * len(error_words)
            ):
                bonus = 0.2 * bool(group.example.fix) + 0.05 * min(group.count, 5)
                ranked.append((task_similarity + 2 * overlap(error_words, query_words) + bonus, group))
        return [group for _, group in sorted(ranked, key=lambda item: -item[0])]

    def groups(self) -> list[Group]:
        return sorted(map(_group, _by_signature(self.all())), key=lambda group: -group.count)

    @contextmanager
    def _opened(self) -> Iterator[list[Failure]]:
        with files.locked(self._path.with_suffix(".lock")):
            yield files.read_lists(self._path, ["failures"], Failure, self._warn)["failures"]


def headline(error: str) -> str:
    """The line of a traceback that names the exception, or else the first."""
    named = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", error, re.MULTILINE)
    return named[-1] if named else error.strip().partition("\n")[0]


def signature(error: str) -> str:
    """An error's headline, with values, paths and numbers masked."""
    line = headline(error)[:1000]
    # In these, the quoted name is the error itself.
    if not re.search("No module named|has no attribute|keyword argument|cannot import", line):
        line = re.sub(r"""(?<!\w)(?:'[^']*'|"[^"]*")|\[[^\]]*\]""", "…", line)
    line = re.sub(r"(?<!\w)/[^\s)]+", "…", line)
    return one_line(re.sub(r"(?<![A-Za-z\d])(?:0x[0-9a-f]+|\d+(?:[.,]\d+|[mh]\d+)*)", "N", line))


def _by_signature(failures: Iterable[Failure]) -> list[list[Failure]]:
    """Group the failures. Groups and their members are ordered latest first."""
    groups: dict[str, list[Failure]] = {}
    for failure in reversed(list(failures)):
        groups.setdefault(signature(failure.error), []).append(failure)
    return list(groups.values())


def _group(members: list[Failure]) -> Group:
    return Group(signature(members[0].error), len(members), next((one for one in members if one.fix), members[0]))


def _diff(before: str, after: str) -> str:
    from difflib import unified_diff

    lines = list(unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))[2:]
    changed = [line[:200] for line in lines if not line.startswith("@@")]
    more = len(changed) - _DIFF_LINES
    return "\n".join(changed[:_DIFF_LINES] + ([f"… and {more} more changed lines"] if more > 0 else []))
