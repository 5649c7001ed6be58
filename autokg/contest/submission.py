"""Writes answers as a submission, and reads one back, checking everything and changing nothing."""

from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import counted, encoding, listing
from autokg.contest.competition import Competition
from autokg.contest.dataset import ROUNDED_ID, Dataset, class_numbers
from autokg.contest.reading import tables


class InvalidSubmission(UserError):
    def __init__(self, path: Path, problems: list[str]) -> None:
        lines = "".join(f"\n  - {problem}" for problem in problems)
        super().__init__(f"{path.name} is not a valid submission:{lines}", "Mend these, and validate it again.")
        self.problems = problems


def write(data: Dataset, answers: np.ndarray, path: Path) -> None:
    """The file appears only once it has passed validation."""
    form = data.competition.submission
    table = pd.DataFrame(dict(zip(form.headers, _cells(data.competition, answers), strict=True)))
    if form.id_header:
        table[form.id_header] = data.ids
    with statefile.replacing(path) as draft:
        table[form.order].iloc[data.order].to_csv(draft, index=False, lineterminator="\n")
        read(data.competition, data.ids, draft)


def read(competition: Competition, ids: pd.Series, path: Path) -> np.ndarray:
    """A file's answers, in the order of `ids`. Raises InvalidSubmission with all that is wrong."""
    form = competition.submission
    table = _as_a_host_reads_it(path)
    if sorted(table.columns) != sorted(form.order):
        raise InvalidSubmission(path, [_header_problem(list(table.columns), form.order)])
    in_order = not form.id_header or table[form.id_header].equals(ids)
    problems = [] if in_order else _id_problems(table[form.id_header], ids)
    if len(table) != len(ids):
        problems.insert(0, f"it has {counted(len(table), 'row')}, and the test set {len(ids):,}")
    answers = _answers(competition, table[form.headers], problems)
    if problems:
        raise InvalidSubmission(path, problems)
    return answers if in_order else answers[pd.Index(table[form.id_header]).get_indexer(ids)]


def _as_a_host_reads_it(path: Path) -> pd.DataFrame:
    """Strictly: a host does not forgive semicolons or a title as `tables.read` does."""
    if not path.is_file():
        raise UserError(f"{path} is no file.", "Give the path of a submission, such as submissions/best.csv.")
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if not encoding(start).startswith("utf-8"):
        raise InvalidSubmission(path, ["it is UTF-16, and a host reads UTF-8"])
    first = start.partition(b"\n")[0]
    for delimiter, called in ((b";", "semicolons"), (b"\t", "tabs")):
        if delimiter in first and b"," not in first:
            raise InvalidSubmission(path, [f"it has {called} between its cells, and a host reads commas"])
    try:
        cells = pd.read_csv(path, dtype=str, keep_default_na=False, header=None, encoding="utf-8-sig").fillna("")
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 8) : error.end + 8].decode("cp1252", errors="replace")
        raise InvalidSubmission(path, [f"it is not UTF-8, which a host reads (see {near!r})"]) from None
    except ValueError as error:
        cause = f"it is no CSV file with the header on its first line ({str(error).strip()})"
        raise InvalidSubmission(path, [cause]) from None
    return cells[1:].set_axis(list(cells.iloc[0]), axis=1).reset_index(drop=True)


def _cells(competition: Competition, answers: np.ndarray) -> list[np.ndarray]:
    needs, classes = competition.scoring.needs, np.array(competition.classes, dtype=object)
    if needs == "ranking":
        return [np.array([" ".join(row) for row in classes[answers]], dtype=object)]
    if needs == "labels":
        return list(classes[answers.astype(int).reshape(len(answers), -1)].T)
    if competition.kind == "binary" and not competition.submission.per_class:
        return [answers[:, 1]]
    return list(answers.T)


def _header_problem(given: list[str], wanted: list[str]) -> str:
    if given == ["", *wanted]:
        return "its first column is an index with no name: save it with index=False"
    shown = (name if name == name.strip() and name else repr(name) for name in given)
    return f"its header is {listing(shown, 12)}, not {listing(wanted, 12)}"


def _id_problems(given: pd.Series, ids: pd.Series) -> list[str]:
    faults = {
        "repeated": given[given.duplicated()],
        "missing": ids[~ids.isin(given)],
        "not in the test set": given[~given.isin(ids)],
    }
    problems = [f"ids {fault}: {listing(map(repr, cases), 3)}" for fault, cases in faults.items() if len(cases)]
    strange = faults["not in the test set"]
    if strange.str.fullmatch(ROUNDED_ID).any() or strange.isin(faults["missing"].head(1000).str.lstrip("0")).any():
        problems.append("its ids were read as numbers, and have lost digits: keep them as text")
    return problems


def _answers(competition: Competition, table: pd.DataFrame, problems: list[str]) -> np.ndarray:
    def require(fine: np.ndarray, fault: str) -> None:
        bad = np.argwhere(~fine.reshape(len(table), table.shape[1]))
        if len(bad):
            row, column = bad[0]
            first = f"line {row + 2}, {table.columns[column]}: {table.iat[row, column]!r}"
            problems.append(f"{counted(len(bad), 'cell')} {fault} ({first})")

    metric, known = competition.scoring, f"one of {listing(competition.classes)}"
    if metric.needs == "ranking":
        guesses = table.iloc[:, 0].map(lambda cell: _ranking(cell, competition.classes))
        require(guesses.map(lambda row: 0 < len(row) <= metric.k and min(row) >= 0).to_numpy(bool),
                f"without 1 to {metric.k} labels, each {known}")  # fmt: skip
        return np.array([(row + [-1] * metric.k)[: metric.k] for row in guesses])
    if metric.needs == "labels":
        codes = np.column_stack([class_numbers(competition.classes, table[name]) for name in table])
        require(codes >= 0, f"empty or not {known}")
        return codes.astype(float) if competition.kind == "multilabel" else codes[:, 0]

    values = np.column_stack([pd.to_numeric(tables.as_text(table[name]), errors="coerce") for name in table])
    values = values.astype(float)
    require(np.isfinite(values), "empty or not a finite number")
    if metric.family in ("rmsle", "msle"):
        require(~(values < 0), "below 0, which has no logarithm")
    if metric.needs == "probabilities" and not metric.higher_is_better:
        require(~(values < 0) & ~((values > 1) & (not competition.submission.per_class)), "outside 0 to 1")
        if competition.submission.per_class and (values.sum(axis=1) == 0).any():
            problems.append("a row gives every class the probability 0")
    if competition.kind == "binary" and not competition.submission.per_class:
        return np.column_stack([1 - values, values])
    return values


def _ranking(cell: str, classes: list[str]) -> list[int]:
    """Class numbers from labels set apart by spaces. A label may hold spaces itself, so the longest match is taken."""
    words, found = cell.split(), []
    while words:
        length = next((n for n in range(len(words), 0, -1) if " ".join(words[:n]) in classes), 0)
        found.append(classes.index(" ".join(words[:length])) if length else -1)
        words = words[length or 1 :]
    return found
