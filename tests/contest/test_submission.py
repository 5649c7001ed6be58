from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from samples import labelled, understood, write

from autokg.contest import checks, submission
from autokg.contest.folds import Folds
from autokg.contest.metrics import formulas
from autokg.referee.scorer import Scorer

TASKS = [("binary", "auc"), ("binary", "f1"), ("multiclass", "accuracy"), ("multiclass", "log_loss"),
         ("multiclass", "map@2"), ("ordinal", "qwk"), ("two_values", "rmsle"), ("multilabel", "f1_micro")]  # fmt: skip


_UNDERSTOOD = {}


def task(tmp_path, sort, metric):
    """No test changes a task, so each is understood once."""
    if (sort, metric) not in _UNDERSTOOD:
        table, targets = labelled(sort)
        folder = write(tmp_path / "download", table, targets, sample=False)
        _UNDERSTOOD[sort, metric] = understood(folder, metric=metric, targets=targets)
    return _UNDERSTOOD[sort, metric]


@pytest.mark.parametrize(("sort", "metric"), TASKS)
def test_what_is_written_is_read_back_in_any_row_order(tmp_path, sort, metric):
    data, path = task(tmp_path, sort, metric), tmp_path / "entry.csv"
    predictions = np.random.RandomState(0).dirichlet(np.ones(data.competition.width), len(data.test))
    answers = data.form.answers(predictions)
    submission.write(data, answers, path)
    pd.read_csv(path, dtype=str)[::-1].to_csv(path, index=False)
    np.testing.assert_allclose(submission.read(data.competition, data.ids, path), answers)


@pytest.mark.parametrize(
    ("sort", "metric", "damage", "problem"),
    [
        ("binary", "auc", lambda t: t[1:], "has 99 rows.*\n.*ids missing: '4'"),
        ("binary", "auc", lambda t: t.assign(id=t["id"].replace("4", "8")), "ids repeated: '8'"),
        ("binary", "auc", lambda t: t.assign(id=t["id"] + ".0"), "not in the test set: '4.0'"),
        ("binary", "auc", lambda t: t.rename(columns={"y": "Y"}), "header is id, Y"),
        ("binary", "auc", lambda t: t.assign(y=t.y.mask(t.index == 5, "")), "1 cell empty.*line 7"),
        ("binary", "auc", lambda t: t.assign(y="inf"), "100 cells empty or not a finite"),
        ("binary", "log_loss", lambda t: t.assign(y="1.2"), "outside 0 to 1"),
        ("binary", "accuracy", lambda t: t.assign(y="0.4"), "not one of 0, 1"),
        ("multiclass", "map@2", lambda t: t.assign(y="low mid top"), "without 1 to 2 labels"),
        ("regression", "rmsle", lambda t: t.assign(y="-3"), "below 0"),
    ],
)
def test_validation_names_each_fault_and_changes_nothing(tmp_path, sort, metric, damage, problem):
    data, path = task(tmp_path, sort, metric), tmp_path / "entry.csv"
    constant = data.form.constant(data.truth, len(data.test))
    submission.write(data, data.form.answers(constant), path)
    damage(pd.read_csv(path, dtype=str)).to_csv(path, index=False)
    before = path.read_bytes()
    with pytest.raises(submission.InvalidSubmission, match=problem):
        submission.read(data.competition, data.ids, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("sort", "metric"),
    [("binary", "f1"), ("ordinal", "qwk"), ("multiclass", "f1_macro"), ("multiclass", "balanced_accuracy")],
)
def test_a_fitted_rule_beats_the_likeliest_class_on_timid_predictions(tmp_path, sort, metric):
    data = task(tmp_path, sort, metric)
    form, scorer = data.form, Scorer(data, Folds.make(data))
    predictions = 0.03 * form.perfect(data.truth) + 0.97 * form.constant(data.truth, len(data.truth))
    plain, fitted = (
        formulas.score(form.metric, data.truth, form.answers(predictions, rule))
        for rule in (None, scorer.rule(predictions[None]))
    )
    assert fitted > plain


@pytest.mark.parametrize(
    ("resave", "problem"),
    [
        (lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), None),
        (lambda text: text.encode("utf-16"), "it is UTF-16"),
        (lambda text: text.replace("\n4,", "\né,").encode("cp1252"), "not UTF-8.*é"),
        (lambda text: text.replace(",", "\t").encode(), "tabs between its cells"),
        (lambda text: f"My entry\n{text}".encode(), "header on its first line"),
        (lambda text: "".join(f",{line}" for line in text.splitlines(True)).encode(), "an index with no name"),
        (lambda text: text.replace("\n4,", "\n4.0E+17,").encode(), "lost digits"),
    ],
)
def test_an_entry_that_was_saved_again_is_read_as_a_host_would(tmp_path, resave, problem):
    data, path = task(tmp_path, "binary", "auc"), tmp_path / "entry.csv"
    submission.write(data, checks.constant_answers(data), path)
    before = submission.read(data.competition, data.ids, path)
    path.write_bytes(resave(path.read_text()))
    with pytest.raises(submission.InvalidSubmission, match=problem) if problem else nullcontext():
        np.testing.assert_array_equal(submission.read(data.competition, data.ids, path), before)
