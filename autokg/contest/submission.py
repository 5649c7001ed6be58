"""Writes answers as a submission, and reads one back with strict validation."""

from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import counted, encoding, listing
from autokg.base.workspace import Workspace
from autokg.contest import forms
from autokg.contest.competition import Competition
from autokg.contest.dataset import ROUNDED_ID, Dataset
from autokg.contest.forms.validation import Cells
from autokg.contest.items import rendered
from autokg.contest.reading import tables
from autokg.contest.user_code import CodeFailed

_MEND_RENDER = "Compare it with the sample. Where a submission need not have the sample's rows, set FREE_ROWS = True."


class InvalidSubmission(UserError):
    def __init__(self, path: Path, problems: list[str]) -> None:
        lines = "".join(f"\n  - {problem}" for problem in problems)
        super().__init__(f"{path.name} is not a valid submission:{lines}", "Mend these, and validate it again.")
        self.problems = problems


def write(data: Dataset, answers: np.ndarray, path: Path, knobs: Json | None = None) -> None:
    """The file appears only once it has passed validation."""
    if frozen := data.competition.task_file:
        content = rendered.as_bytes(data.items.render(data.numbers(data.test), answers, knobs), frozen.submission)
        with statefile.replacing(path) as draft:
            draft.write_bytes(content)
            if problems := _problems_of_rendered(data, draft):
                raise CodeFailed(f"`render` gives no valid {frozen.submission}: {'; '.join(problems)}.", _MEND_RENDER)
        return
    layout = data.competition.submission
    table = pd.DataFrame(dict(zip(layout.headers, data.form.to_cells(answers), strict=True)) | data.copied)
    if layout.id_header:
        table[layout.id_header] = data.ids
    with statefile.replacing(path) as draft:
        table[layout.order].iloc[data.order].to_csv(
            draft, index=False, header=layout.has_header_row, lineterminator="\n"
        )
        read(data.competition, data.ids, draft)


def check(data: Dataset, path: Path) -> None:
    """Raises InvalidSubmission with all that is wrong. A puzzle's solution must be feasible too."""
    competition = data.competition
    if not competition.task_file:
        read(competition, data.ids, path)
        if problems := _problems_of_copies(data, path):
            raise InvalidSubmission(path, problems)
        return
    _require_file(path)
    problems = _problems_of_rendered(data, path)
    if not problems and competition.traits.is_scored and not competition.traits.is_validated:
        try:
            data.items.score_file(path)
        except CodeFailed as error:
            problems.append(f"it is infeasible: {error.cause}")
    if problems:
        raise InvalidSubmission(path, problems)


def check_in(workspace: Workspace, competition: Competition, path: Path) -> None:
    """As `check`. While the task is not known, a file must only open, and have the sample's header if it is a table."""
    if competition.is_known:
        return check(Dataset.load(workspace, competition), path)
    _require_file(path)
    problems, sample = rendered.problems_of_file(path, competition.submission_name), competition.files.sample
    if not problems and sample and competition.submission_name.endswith(".csv"):
        given, wanted = list(_read_strictly(path).columns), list(tables.read(workspace.raw / sample).columns)
        problems = [_header_problem(given, wanted)] * (sorted(given) != sorted(wanted))
    if problems:
        raise InvalidSubmission(path, problems)
    return None


def read(competition: Competition, ids: pd.Series, path: Path) -> np.ndarray:
    """A file's answers, in the order of `ids`. Raises InvalidSubmission with all that is wrong."""
    layout = competition.submission
    table = _read_strictly(path, None if layout.has_header_row else layout.order)
    if sorted(table.columns) != sorted(layout.order):
        raise InvalidSubmission(path, [_header_problem(list(table.columns), layout.order)])
    in_order = not layout.id_header or table[layout.id_header].equals(ids)
    problems = [] if in_order else _id_problems(table[layout.id_header], ids)
    if len(table) != len(ids):
        problems.insert(0, f"it has {counted(len(table), 'row')}, and the test set {len(ids):,}")
    answers = forms.of(competition).from_cells(Cells(table[layout.headers], problems))
    if problems:
        raise InvalidSubmission(path, problems)
    return answers if in_order else answers[pd.Index(table[layout.id_header]).get_indexer(ids)]


def _problems_of_copies(data: Dataset, path: Path) -> list[str]:
    """Without an id, only the columns that a submission repeats can show that its rows are out of order."""
    if not data.copied or data.competition.submission.id_header:
        return []
    table, problems = _read_strictly(path), []
    for header, cells in data.copied.items():
        sides = [table[header].str.strip(), cells.iloc[data.order]]
        given, wanted = (pd.to_numeric(side, errors="coerce").to_numpy(float) for side in sides)
        if not (same := (sides[0].to_numpy() == sides[1].to_numpy()) | np.isclose(given, wanted, atol=0)).all():
            problems.append(f"its {header} is not the test table's, first on line {same.argmin() + 2}")
    return problems


def _problems_of_rendered(data: Dataset, path: Path) -> list[str]:
    competition, frozen = data.competition, data.competition.task_file
    assert frozen
    if not frozen.submission.endswith(".csv"):
        return rendered.problems_of_file(path, frozen.submission)
    table, header = _read_strictly(path), competition.submission.order
    if sorted(table.columns) != sorted(header):
        return [_header_problem(list(table.columns), header)]
    problems = rendered.problems_of_numbers(table, frozen)
    if frozen.has_fixed_rows and competition.files.sample:
        ids = rendered.sample_ids(data.raw / competition.files.sample)
        problems += _id_problems(table[header[0]], ids) if ids.is_unique else []
        if len(table) != len(ids):
            problems.insert(0, f"it has {counted(len(table), 'row')}, and the sample {len(ids):,}")
    return problems


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path} is no file.", "Give the path of a submission, such as submissions/best.csv.")


def _read_strictly(path: Path, names: list[str] | None = None) -> pd.DataFrame:
    """Reads plain UTF-8 CSV only, as a host does. `tables.read` would accept semicolons or a title line.

    `names` are for a file that has no header row.
    """
    _require_file(path)
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if encoding(start).startswith(("utf_16", "utf_32")):
        raise InvalidSubmission(path, ["it is UTF-16, and a host reads UTF-8"])
    first = start.partition(b"\n")[0]
    for delimiter, label in ((b";", "semicolons"), (b"\t", "tabs")):
        if delimiter in first and b"," not in first:
            raise InvalidSubmission(path, [f"it has {label} between its cells, and a host reads commas"])
    try:
        cells = pd.read_csv(path, dtype=str, keep_default_na=False, header=None, encoding="utf-8-sig").fillna("")
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 8) : error.end + 8].decode("cp1252", errors="replace")
        raise InvalidSubmission(path, [f"it is not UTF-8, which a host reads (see {near!r})"]) from None
    except ValueError as error:
        cause = f"it is no CSV file with the header on its first line ({str(error).strip()})"
        raise InvalidSubmission(path, [cause]) from None
    if names and len(names) == cells.shape[1]:
        return cells.set_axis(names, axis=1)
    return cells[1:].set_axis(list(cells.iloc[0]), axis=1).reset_index(drop=True)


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
    unknown = faults["not in the test set"]
    if unknown.str.fullmatch(ROUNDED_ID).any() or unknown.isin(faults["missing"].head(1000).str.lstrip("0")).any():
        problems.append("its ids were read as numbers, and have lost digits: keep them as text")
    return problems
