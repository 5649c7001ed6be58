import numpy as np
import pandas as pd
import pytest
import samples
from samples import labelled, understood, write
from sklearn import metrics as sk

from autokg.base.errors import UserError
from autokg.contest.folds import Folds
from autokg.referee.scorer import Scorer


def metric(body, more=""):
    """As Kaggle's are written."""
    return f"""import kaggle_metric_utilities
import numpy as np
import sklearn.metrics as sk

class ParticipantVisibleError(Exception):
    pass

def score(solution, submission, row_id_column_name, {more}):
    print("scoring")
    assert solution[row_id_column_name].is_unique
    del solution[row_id_column_name]
    del submission[row_id_column_name]
    {body}
"""


def tried(tmp_path, body, kind="binary", sample=True, more="", **told):
    table, targets = labelled(kind)
    source = write(tmp_path / "d", table.assign(mass=1 + table.index % 3), targets, sample=sample)
    return understood(source, metric="own.py", metric_source=metric(body, more), **told)


WEIGHTED = "w = solution.pop(by); return float(np.average(abs(solution.y - submission.y), weights=w))"
LOG_LOSS = (
    "kaggle_metric_utilities.verify_valid_probabilities(submission, 'submission'); "
    "return -np.log((solution * submission).sum(axis=1)).mean()"
)
AT_2 = (
    "return np.mean([1 / (1 + p.split().index(y)) if y in p.split() else 0 for y, p in zip(solution.y, submission.y)])"
)


@pytest.mark.thorough(after=4)
@pytest.mark.parametrize(
    ("kind", "sample", "body", "found"),
    [
        ("binary", True, "return kaggle_metric_utilities.safe_call_score(sk.roc_auc_score, solution, submission)",
         "binary probabilities maximize auc"),
        ("binary", True, "return (solution.y == submission.y).mean()", "binary labels maximize accuracy"),
        ("binary", True, "return sk.f1_score(solution.y, submission.y)", "binary labels maximize f1"),
        ("multiclass", {"low": 0.3, "mid": 0.3, "top": 0.4}, LOG_LOSS, "multiclass probabilities minimize log_loss"),
        ("multiclass", {"y": "low mid"}, AT_2, "multiclass ranking maximize map@2"),
        ("ordinal", True, "return ((solution.y - submission.y) ** 2).mean()", "regression values minimize rmse"),
        ("ordinal", True, "return sk.cohen_kappa_score(solution.y, submission.y, weights='quadratic')",
         "multiclass labels maximize qwk"),
        ("multilabel", True, "return sk.roc_auc_score(solution, submission)", "multilabel probabilities maximize auc"),
        ("regression", True, WEIGHTED, "regression values minimize mae"),
        ("regression", True, "return solution.y.corr(submission.y)", "regression values maximize rmse"),
        ("regression", True, "return abs(solution.y - submission.y).iloc[:3].sum()",
         "regression values minimize None"),
    ],
)  # fmt: skip
def test_the_trial_finds_the_form_the_direction_and_a_stand_in(tmp_path, capsys, kind, sample, body, found):
    task = tried(tmp_path, body, kind, sample, "by='mass'" * (body == WEIGHTED)).competition
    assert f"{task.kind} {task.scoring.needs} {task.direction} {task.scoring.like}" == found
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("body", "told", "message"),
    [
        ("return 1 +", {}, "SyntaxError"),
        ("import mine", {}, "No module named 'mine'"),
        ("raise ParticipantVisibleError('too few rows')", {}, "line 13: ParticipantVisibleError: too few rows"),
        ("raise SystemExit", {}, "SystemExit"),
        ("return solution['wieght']", {}, "(?s)KeyError.*had the columns id, y"),
        ("return 'good'", {}, "not a number"),
        ("return 0.5", {}, "0.50000 for perfect"),
        ("return np.nan", {}, "must be finite"),
        ("return 1", {"more": "alpha"}, "(?s)alpha.*default"),
        ("return sk.roc_auc_score(solution, submission)", {"direction": "minimize"}, "perfect predictions higher"),
    ],
)
def test_a_file_that_cannot_score_is_refused_with_its_reason(tmp_path, body, told, message):
    with pytest.raises(UserError, match=message):
        tried(tmp_path, body, **told)


def test_scores_errors_and_thresholds_are_those_of_the_same_known_metric(tmp_path):
    own = tried(tmp_path, "y, p = solution.y.values, submission.y.values; return 2 * y @ p / (y.sum() + p.sum())")
    known = understood(tmp_path / "d", metric="f1")
    chance = 0.2 * own.truth + 0.4 * np.random.RandomState(0).rand(1, len(own.truth))
    oof, folds = np.stack([1 - chance, chance], axis=-1), Folds.make(own)
    folds.assignment = folds.assignment[:1]
    first, second = (Scorer(data, folds) for data in (own, known))
    assert first.rule(oof) == second.rule(oof) and first.rule(oof).cuts[0] < 0.45
    found = first.score(oof)
    for name, value in second.score(oof).items():
        assert found[name] == pytest.approx(value)


def test_a_metric_that_refuses_predictions_says_why_and_an_edited_copy_is_refused(tmp_path):
    body = "assert submission.y.min() >= 0, 'no debts'; return abs(solution.y - submission.y).mean()"
    data = tried(tmp_path, body, "regression")
    found = Scorer(data, Folds.make(data)).score(np.stack([data.truth - 1] * 3), errors := [])
    assert found["cv"] is None and "no debts" in errors[0]
    data.competition.overrides.metric_source += "\nscore = lambda *_: 0"
    with pytest.raises(UserError, match="changed since it was frozen"):
        Scorer(data, Folds.make(data))


def test_a_frozen_metric_scores_experiments_the_blend_and_the_local_host(box):
    table = labelled("regression")[0].assign(mass=lambda rows: 1 + rows.index % 3)
    file = box.write("wmae.py", metric(WEIGHTED, "by='mass'").replace("import sklearn.metrics as sk", ""))
    data = samples.write(box.base / "data", table)
    flags = "--answers", box.base / "answers.csv", "--folds", "2", "--metric", "wmae.py", "--direction", "minimize"
    assert "wmae.py, where lower is better" in box.run("init", "own", "--data", data, *flags).stdout
    file.unlink()
    box.write("src/a.py", "def fit_predict(train, test, task):\n    return 2.7 ** (test.height / 2)\n")
    box.write("src/b.py", "def fit_predict(train, test, task):\n    return 2.7 ** (-test.weight / 4)\n")
    first, second = (box.json("experiment", "run", f"src/{name}.py") for name in "ab")
    train = pd.read_csv(data / "train.csv")
    assert first["cv"] == pytest.approx(
        sk.mean_absolute_error(train.y, 2.7 ** (train.height / 2), sample_weight=train.mass)
    )
    assert 0 < first["se"] < first["cv"] < second["cv"]

    sent = box.json("submit")
    given = pd.read_csv(box.workspace / "submissions/best.csv").merge(pd.read_csv(box.base / "answers.csv"), on="id")
    public = given[given.Usage == "Public"].merge(table[["id", "mass"]])
    assert sent["board"] == pytest.approx(sk.mean_absolute_error(public.y_y, public.y_x, sample_weight=public.mass))
    assert sent["cv"] <= first["cv"]
