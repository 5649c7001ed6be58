"""The latest failures, grouped by error signature, with the fix where one followed.

They are few, and are matched by their words. So they have no vectors that could outlive them.
"""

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

    def record(self, key: str, problem: Problem, name: str, error: str, source: str) -> None:
        self.merge([Failure(case_id(key), files.now(), problem, name, storable(error), storable(source))])

    def record_all(self, problem: Problem, failed: Sequence[Experiment]) -> None:
        self.merge(
            Failure(case_id(one.key), files.now(), problem, one.name, storable(one.error or ""), storable(one.source))
            for one in failed[-KEPT:]
        )

    def merge(self, failures: Iterable[Failure]) -> int:
        """Add those that are not known, and return how many of them are recent enough to stay."""
        with self._opened() as known:
            seen = {one.id for one in known}
            new = {one.id: one for one in failures if one.id not in seen}
            kept = sorted([*known, *new.values()], key=lambda one: one.created)[-KEPT:]
            if new:
                files.write_lists(self._path, {"failures": kept})
            return sum(one.id in new for one in kept)

    def record_fixes(self, sources: Mapping[str, str]) -> int:
        """Note, by each failure's key, the source that worked after it. The first fix stays. Returns how many."""
        if not (by_id := {case_id(key): source for key, source in sources.items()}):
            return 0
        with self._opened() as known:
            open_ = [failure for failure in known if failure.id in by_id and not failure.fix]
            for failure in open_:
                failure.fix = _diff(failure.source, storable(by_id[failure.id])) or None
            if noted := sum(bool(failure.fix) for failure in open_):
                files.write_lists(self._path, {"failures": known})
        return noted

    def forget(self, competition: str) -> None:
        with self._opened() as known:
            kept = [one for one in known if one.problem.competition != competition]
            files.write_lists(self._path, {"failures": kept})

    def relevant(self, problem: Problem, query: str, exclude: Collection[str], threshold: float) -> list[Group]:
        """Groups from similar tasks, and from any task where the query (a plan or an error) has their words."""
        asked, ranked = set(words(query)), []
        for members in _by_signature(one for one in self.all() if one.problem.competition not in exclude):
            group = _group(members)
            near = max(similarity(problem, one.problem) for one in members)
            told = set(words(group.signature))
            if near >= threshold or (told and len(told & asked) >= 0.8 * len(told)):
                proven = 0.2 * bool(group.example.fix) + 0.05 * min(group.count, 5)
                ranked.append((near + 2 * overlap(told, asked) + proven, group))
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
    """An error less what differs between its occurrences: values, paths and numbers."""
    line = headline(error)[:1000]
    # In these, the quoted name is the error itself.
    if not re.search("No module named|has no attribute|keyword argument|cannot import", line):
        line = re.sub(r"""(?<!\w)(?:'[^']*'|"[^"]*")|\[[^\]]*\]""", "…", line)
    line = re.sub(r"(?<!\w)/[^\s)]+", "…", line)
    return one_line(re.sub(r"(?<![A-Za-z\d])(?:0x[0-9a-f]+|\d+(?:[.,]\d+|[mh]\d+)*)", "N", line))


def _by_signature(failures: Iterable[Failure]) -> list[list[Failure]]:
    """The latest first, in and among the groups."""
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
