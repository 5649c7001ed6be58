import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import labelled, understood, write

from autokg.contest import decisions, formulas, submission, tables

TASKS = [("binary", "auc"), ("binary", "f1"), ("multiclass", "accuracy"), ("multiclass", "log_loss"),
         ("multiclass", "map@2"), ("ordinal", "qwk"), ("two_values", "rmsle"), ("multilabel", "f1_micro")]  # fmt: skip


def task(tmp_path, sort, metric):
    table, targets = labelled(sort)
    return understood(write(tmp_path / "download", table, targets, sample=False), metric=metric, targets=targets)


@pytest.mark.parametrize(("sort", "metric"), TASKS)
def test_what_is_written_is_read_back_in_any_row_order(tmp_path, sort, metric):
    data, path = task(tmp_path, sort, metric), tmp_path / "entry.csv"
    predictions = np.random.RandomState(0).dirichlet(np.ones(data.competition.width), len(data.test))
    answers = decisions.apply(data.competition, decisions.Rule(), predictions)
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
    constant = decisions.constant(data.competition, data.truth, len(data.test))
    submission.write(data, decisions.apply(data.competition, decisions.Rule(), constant), path)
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
    competition = data.competition
    prior = decisions.constant(competition, data.truth, len(data.truth))
    predictions = 0.03 * decisions.perfect(competition, data.truth) + 0.97 * prior
    plain, fitted = (
        formulas.score(competition.scoring, data.truth, decisions.apply(competition, rule, predictions))
        for rule in (decisions.Rule(), decisions.fit(competition, data.truth, predictions))
    )
    assert fitted > plain


CELLS = st.text('ab0 ,;"\t\n|é', max_size=6)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=8), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_cells_survive_a_csv_file(tmp_path_factory, rows, encoding):
    path, numbered = tmp_path_factory.mktemp("table") / "t.csv", [[str(at), *row] for at, row in enumerate(rows)]
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows([["id", "a", "b"], *numbered])
    assert tables.read(path).to_numpy().tolist() == numbered
