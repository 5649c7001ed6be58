"""A host on this machine, which scores against a file of answers that is kept outside the workspace."""

import math
import uuid
from pathlib import Path

import numpy as np
import pandas as pd

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.text import listing
from autokg.base.workspace import Workspace, home
from autokg.contest import custom_metric, forms, submission, weights
from autokg.contest.competition import Competition
from autokg.contest.dataset import Dataset, require_known
from autokg.contest.hosts import Payload, Refused, Submission
from autokg.contest.hosts.item_answers import ItemAnswers
from autokg.contest.items import folder as items_layout
from autokg.contest.metrics import formulas
from autokg.contest.reading import columns, dates, tables

_USAGES = ("public", "private", "ignored")


class LocalHost:
    is_remote = False

    def __init__(self, competition: Competition, answers: pd.DataFrame) -> None:
        self._competition = competition
        self._usage = _usage(answers)
        self.ids = _ids(competition, answers)
        self._form, truth = forms.of(competition), _truth(competition, answers)
        self._truth = self._form.host_truth(truth, (self._usage != "ignored").to_numpy())
        self._is_known = self._form.is_labelled(truth)
        if self._is_known.mean() < 0.5:
            classes = listing(competition.classes)
            raise UserError("most of the answers are none of the train table's classes.", f"Those are: {classes}.")
        weighting = competition.weight
        found = weighting and tables.match(weighting.column, answers.columns)
        self._weights = weights.of(weighting, answers[found]) if weighting and found else None
        self._custom_metric = self._load_metric_file(answers) if competition.metric_file else None

    def allowance(self) -> None:
        return None

    def stage(self, payload: Payload) -> str:
        return str(payload.file)

    def submit(self, staged: str, key: str, note: str) -> Submission:
        try:
            return Submission("scored", public_score=self.score(Path(staged), "public"))
        except UserError as error:
            raise Refused(error.cause, error.remedy) from None

    def find(self, key: str) -> None:
        """A local host keeps no history, so a score that was lost in a crash is computed again."""

    def state(self, ref: int) -> Submission:
        raise Refused("a local host has no pending submissions.")

    def score(self, path: Path, usage: str) -> float:
        if not math.isfinite(score := self._score(path, usage)):
            raise UserError(f"the answers' {usage} rows are too few or too alike to score.", "Mark more rows so.")
        return score

    def _score(self, path: Path, usage: str) -> float:
        answers, rows = submission.read(self._competition, self.ids, path), (self._usage == usage).to_numpy()
        # A class that the train table lacks has no spelling to show a metric file.
        rows = rows & self._is_known if self._custom_metric else rows
        if not rows.any():
            return math.nan
        if self._custom_metric:
            return self._custom_metric.score(np.flatnonzero(rows), answers[rows])
        answers = self._form.host_answers(self._truth, answers)
        own = None if self._weights is None else self._weights[rows]
        return formulas.score(self._competition.scoring, self._truth[rows], answers[rows], own)

    def _load_metric_file(self, answers: pd.DataFrame) -> custom_metric.CustomMetric:
        competition, extra = self._competition, {}
        types = competition.columns | competition.train_only
        needed = competition.metric_file.columns if competition.metric_file else []
        for name in (name for name in needed if name not in competition.targets):
            if not (found := tables.match(name, answers.columns)):
                cause = f"{competition.metric} needs the column {name}, which the answers and the test table lack."
                raise UserError(cause, "Add it to the answers.")
            date_format = competition.date_formats.get(name, "ISO8601")
            extra[name] = columns.convert(name, answers[found], types.get(name, "category"), date_format)
        # Rows with no known label are never scored, so any label will do for them.
        truth = self._truth[np.where(self._is_known, np.arange(len(self.ids)), self._is_known.argmax())]
        return custom_metric.CustomMetric(competition, truth, columns.natural(self.ids), pd.DataFrame(extra))


class _TaskFileHost(LocalHost):
    def __init__(self, data: Dataset, answers: pd.DataFrame, host: dict[str, str]) -> None:
        """A puzzle needs no answers."""
        if not data.competition.traits.is_scored:
            raise UserError("the task file has no `score`, so answers are of no use.", "Give it one, to score with.")
        self._data, self.answers, out = data, None, _answers_path(host).with_suffix("")
        if data.competition.traits.is_validated:
            self.answers = ItemAnswers(data, answers, _usage(answers), out)

    def _score(self, path: Path, usage: str) -> float:
        if self.answers:
            return self.answers.score(path, usage)
        submission.check(self._data, path)
        return self._data.items.score_file(path)


def open_host(workspace: Workspace, competition: Competition, until: float | None = None) -> LocalHost:
    assert competition.host
    path = _answers_path(competition.host)
    if not path.exists():
        raise UserError(f"this workspace's answers are not in {path.parent}.", "Set AUTOKG_HOME as it was for init.")
    require_known(competition)
    if competition.task_file:
        return _verified(Dataset.load(workspace, competition), tables.read(path), competition.host)
    return LocalHost(competition, tables.read(path))


def create(answers_path: Path, data: Dataset | None) -> dict[str, str]:
    """Stores the answers, which are checked at once if the task is known. Returns the value of `Competition.host`."""
    if not answers_path.is_file():
        raise UserError(f"{answers_path} is no file.", "Give --answers a table of the id, the targets and Usage.")
    answers, host = tables.read_packed(answers_path), {"kind": "local", "key": uuid.uuid4().hex}
    _usage(answers)
    if data and (frozen := data.competition.task_file):
        try:
            _verified(data, answers, host)
        except UserError as error:
            # Where autokg wrote the task file, that may be at fault, and not the flag.
            if not frozen.layout:
                raise
            data.competition.warnings.append(cannot_score(error))
    elif data:
        answers = _checked(data, answers)
    # Lists and arrays are stored as Python spells them.
    answers = answers.apply(lambda cells: cells.map(items_layout.listed) if cells.dtype == object else cells)
    statefile.write_text(_answers_path(host), answers.to_csv(index=False))
    return host


def adapt(data: Dataset) -> None:
    """Updates the stored answers after a change of the task. Raises if they cannot score the new one."""
    competition = data.competition
    if competition.host and competition.host["kind"] == "local" and (path := _answers_path(competition.host)).exists():
        stored = tables.read(path)
        if competition.task_file:
            _verified(data, stored, competition.host)
        elif (answers := _checked(data, stored)).shape != stored.shape:
            statefile.write_text(path, answers.to_csv(index=False))


def cannot_score(error: UserError) -> str:
    return f"The local host cannot score this task: {error.cause} {error.remedy}".strip()


def _verified(data: Dataset, answers: pd.DataFrame, host: dict[str, str]) -> LocalHost:
    made = _TaskFileHost(data, answers, host)
    if made.answers:
        made.answers.verify()
    return made


def _checked(data: Dataset, answers: pd.DataFrame) -> pd.DataFrame:
    """Plain tables' answers, as they are to be stored."""
    answers = _with_test_columns(data, answers)
    ids, weighting = LocalHost(data.competition, answers).ids, data.competition.weight
    if weighting and not data.competition.metric_file and not tables.match(weighting.column, answers.columns):
        data.competition.warnings.append(
            f"The answers have no column {weighting.column}, so the local board counts all rows alike, and its scores "
            "do not compare with CV."
        )
    if not ids.is_unique or set(ids) != set(data.ids):
        bad = sorted(set(ids) ^ set(data.ids)) or list(ids[ids.duplicated()])
        raise UserError(f"the answers' ids are not the test set's: see {listing(bad, 3)}.", "Check --answers.")
    return answers


def _usage(answers: pd.DataFrame) -> pd.Series:
    column = tables.match("Usage", answers.columns)
    usage = tables.as_text(answers[column]).str.lower() if column else pd.Series("public", answers.index)
    if bad := sorted(set(usage) - set(_USAGES)):
        raise UserError(f"the answers' Usage holds {listing(map(repr, bad))}.", "Use Public, Private or Ignored.")
    return usage


def _with_test_columns(data: Dataset, answers: pd.DataFrame) -> pd.DataFrame:
    """A metric may need weights or groups, which come from the test table unless the answers have them."""
    competition = data.competition
    needed = competition.metric_file.columns if competition.metric_file else []
    needed = list(dict.fromkeys([*needed, *([competition.weight.column] if competition.weight else [])]))
    missing = [name for name in needed if name in data.test.columns and not tables.match(name, answers.columns)]
    if not missing:
        return answers
    ids, extra = _ids(competition, answers), data.test[missing].set_axis(data.ids)
    for name in missing:
        if competition.columns.get(name) == "date" and (form := competition.date_formats.get(name, "")).count("%"):
            extra[name] = extra[name].dt.strftime(dates.spelling(form))
    return pd.concat([answers, extra.reindex(ids).set_axis(answers.index)], axis=1)


def _ids(competition: Competition, answers: pd.DataFrame) -> pd.Series:
    names = (competition.submission.id_header or competition.id_column, competition.id_column)
    id_column = next(filter(None, (tables.match(name, answers.columns) for name in names)), None)
    if id_column is None and competition.submission.id_header is None:
        return tables.as_text(pd.Series(range(len(answers))))
    if id_column is None:
        raise UserError(f"the answers have no column {names[0]}.", "Give them the id, the targets and Usage.")
    return tables.as_text(answers[id_column])


def _answers_path(host: dict[str, str]) -> Path:
    return home() / "answers" / f"{host['key']}.csv"


def _truth(competition: Competition, answers: pd.DataFrame) -> np.ndarray:
    """Answers name the targets as the train table does, or as a submission does."""
    form = forms.of(competition)
    for names, encode in ((competition.targets, form.encode), (competition.submission.headers, form.encode_solution)):
        found = [column for name in names if (column := tables.match(name, answers.columns))]
        if len(found) == len(names):
            return encode(answers[found])
    raise UserError(f"the answers have no column {listing(competition.targets)}.", "Add it, or check --target.")
