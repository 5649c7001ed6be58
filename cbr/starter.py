"""The starter cases: a read-only folder with a JSON file for each competition. Their code is shown, and never run."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from cbr import files, likeness
from cbr.cases import Case, Match, Problem
from cbr.errors import CbrError, Warn
from cbr.text import digest

# The fields that a file holds once for all its cases.
_SHARED = ("problem", "traits", "created", "author", "verdicts")


class Starter:
    def __init__(self, folder: Path | None, warn: Warn) -> None:
        self._folder = folder
        self._warn = warn

    def paths(self) -> list[Path]:
        return [path for path, _, _ in self._competitions]

    def cases(self) -> list[tuple[Case, str]]:
        """Each with its code, which only those that had weight in their entry have."""
        return [one for path, _, records in self._competitions for one in self._built(path, records)]

    def matches(self, problem: Problem, least: float, names: Collection[str], hashes: Collection[str]) -> list[Match]:
        """The cases of similar tasks, except those with one of these names or data hashes, or with the problem's own.

        A competition never gets its own cases, so that its score says what an unseen one's would.
        """
        left_out = {name.casefold() for name in (problem.competition, *names)}
        return [
            Match(case, code, likeness.scope(problem, other), similarity)
            for path, other, records in self._competitions
            if other.competition.casefold() not in left_out and other.data_hash not in (problem.data_hash, *hashes)
            if (similarity := likeness.similarity(problem, other)) >= least
            for case, code in self._built(path, records)
        ]

    @cached_property
    def _competitions(self) -> list[tuple[Path, Problem, list[dict[str, Any]]]]:
        found = []
        for path in sorted(self._folder.glob("*.json")) if self._folder else ():
            try:
                content = files.parse(path.read_bytes(), path)
                (shared,) = content["shared"]
                found.append(
                    (path, files.build(Problem, shared["problem"]), [shared | one for one in content["cases"]])
                )
            except (OSError, ValueError, LookupError, TypeError, CbrError) as error:
                self._leave_out(path, error)
        return found

    def _built(self, path: Path, records: list[dict[str, Any]]) -> Iterator[tuple[Case, str]]:
        try:
            for record in records:
                code = files.build(str, record.get("code", ""))
                yield files.build(Case, {"hypothesis": "", "lesson": "", **record, "code_digest": digest(code)}), code
        except ValueError as error:
            self._leave_out(path, error)

    def _leave_out(self, path: Path, error: Exception) -> None:
        self._warn(f"The starter cases in {path} cannot be read ({error}). Install autokg again to get them back.")


def write(path: Path, cases: Sequence[tuple[Case, str]]) -> None:
    """Write one competition's cases, a line each. Empty fields are left out."""
    records = [asdict(case) | {"code": code, "code_digest": ""} for case, code in cases]
    shared: dict[str, Any] = {name: records[0][name] for name in _SHARED} | {"verdicts": []}
    lines = [{name: value for name, value in record.items() if value and name not in shared} for record in records]
    files.write_lists(path, {"shared": [shared], "cases": lines})
