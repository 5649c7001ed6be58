"""The positive class, the weights and the metric's name: what decides a score beside the formula."""

import numpy as np
import pandas as pd
import pytest
from samples import labelled, people, understood, write
from sklearn import metrics as sk

from autokg.base.errors import UserError
from autokg.base.text import figure
from autokg.contest import submission
from autokg.contest.competition import Competition, Files, Format, Overrides, Validation
from autokg.contest.folds import Folds
from autokg.contest.inference import host_metric, particulars, positive_class
from autokg.contest.inference.targets import Targets
from autokg.referee.scorer import Scorer
from autokg.views import task as task_view


def entry_of(data, predictions, folder):
    submission.write(data, data.form.answers(data.form.check(predictions, len(data.test))), folder / "entry.csv")
    return pd.read_csv(folder / "entry.csv")


def cv_of(data, predictions):
    folds = Folds.make(data)
    oof = data.form.check(predictions, len(data.train))
    return Scorer(data, folds).score(np.stack([oof] * len(folds.assignment)))


@pytest.mark.parametrize(
    ("classes", "text", "header", "positive", "is_guess"),
    [
        (["fraud", "legit"], "Predict the probability that the status is fraud.", "y", "fraud", False),
        (["fraud", "legit"], "Submit the likelihood that a payment is fraudulent, not legit.", "y", "fraud", False),
        (["fraud", "legit"], "Submit the probability that it is not legit.", "y", "fraud", False),
        (["fraud", "legit"], "Submit the probability of `legit`.", "y", "legit", False),
        (["fraud", "legit"], "Submit the probability of legit for each payment, not fraud.", "y", "legit", False),
        (["churned", "stayed"], "Predict how likely each customer is to churn.", "y", "churned", False),
        (["bad", "good"], "Scored by F1, where bad is the positive class.", "y", "bad", False),
        (["B", "M"], "Scored by F1. The positive class is B.", "y", "B", False),
        (["<=50K", ">50K"], "Predict the probability that the income is <=50K.", "y", "<=50K", False),
        (["0", "1"], "Predict the probability that y is 0.", "y", "0", False),
        (["0", "1"], "Predict a probability, which must be 0 to 1, or is 0.5 if unsure.", "y", "1", False),
        (["0", "1"], "Predict the probability of `Exited` (`0` = stayed, `1` = left).", "y", "1", False),
        (["0", "1"], "Predict the risk (class 0 is healthy, class 1 is sick).", "y", "1", False),
        (["No", "Yes"], "Predict the probability of rain, with no rounding.", "y", "Yes", False),
        (["Canceled", "Not_Canceled"], "", "y", "Canceled", False),
        (["Canceled", "Not_Canceled"], "Predict the probability of Not_Canceled.", "y", "Not_Canceled", False),
        (["default", "paid"], "", "p_default", "default", False),
        (["abnormal", "normal"], "", "y", "abnormal", False),
        (["cat", "dog"], "Predict the probability that it is a cat or a dog.", "y", "cat", True),
    ],
)
def test_the_positive_class_is_the_one_asked_for(classes, text, header, positive, is_guess):
    labels = pd.DataFrame({"y": classes[:1] + classes[1:] * 4})
    place, evidence = positive_class.find(classes, labels, [header], text, None)
    assert (classes[place], evidence.startswith("a guess")) == (positive, is_guess)


def test_the_entry_and_a_one_sided_score_are_of_the_positive_class(tmp_path):
    table, score = people()
    table["y"] = np.where(score > 1, "fraud", "legit")
    folder = write(tmp_path / "d", table, overview="AUC. Predict the probability of fraud", sample={"y": 0.5})
    data = understood(folder)
    assert "Positive" in task_view.describe(data.competition) and not data.competition.warnings
    by_name = pd.DataFrame({"fraud": data.test.height > 0, "legit": data.test.height <= 0})
    assert (entry_of(data, by_name, tmp_path).y == by_name.fraud).all()
    other = understood(folder, positive="LEGIT")
    assert (entry_of(other, by_name, tmp_path).y == by_name.legit).all()
    assert other.competition.hash != data.competition.hash

    data = understood(folder, metric="average_precision")
    chance = data.train.height.rank(pct=True)
    assert cv_of(data, chance)["cv"] == pytest.approx(sk.average_precision_score(data.train.y == "fraud", chance))
    assert understood(folder, metric="accuracy").competition.classes == ["fraud", "legit"]
    with pytest.raises(UserError, match="--positive theft is no class"):
        understood(folder, positive="theft")


def settled(name, page, kind="regression", **columns):
    """The metric that init would state, for a host that calls it `name`."""
    table, targets = labelled(kind, 60)
    train, wanted = table.drop(columns="weight").assign(**columns).astype("str"), Targets(targets, "", targets, {})
    text = page and f"## Evaluation\n\n{page}\n"
    goal, doubt = host_metric.goal(name, train, wanted, None, text, Overrides())
    task = Competition("t", goal.kind, "id", targets, [], "", Files(""), Format("id", [], False, []), Validation(),
                       {}, {}, {}, 0, 0, "")  # fmt: skip
    particulars.assign(task, goal, train, wanted, text)
    return task, "a guess" if task.evidence["metric"].startswith("a guess") else "disputed" if doubt else "a fact"


@pytest.mark.parametrize(
    ("name", "page", "kind", "metric", "standing"),
    [
        ("Mean F-Score", "The evaluation metric is Mean F1-Score.", "multiclass", "f1_micro", "a fact"),
        ("Mean F-Score", "Scored by the F1 score.", "binary", "f1_micro", "a fact"),
        ("F-Score (Micro)", "Scored by the F1 score.", "multiclass", "f1_micro", "a fact"),
        ("MeanFScore", "", "multilabel", "f1", "a fact"),
        ("F-Score (Macro)", "Scored by the F1 score.", "multiclass", "f1_macro", "a fact"),
        ("FScoreBeta", "Submissions are evaluated on the F2 score.", "binary", "f2", "a fact"),
        ("Mean F-Score Beta", "Scored by the mean F2 score.", "multilabel", "f2", "a fact"),
        ("FScoreBeta", "Scored by the F-beta score. We use β = 0.5.", "binary", "f0.5", "a fact"),
        ("FScoreBeta", "", "binary", "f1", "a guess"),
        ("Weighted Categorization Accuracy", "", "multiclass", "accuracy", "a guess"),
        ("Weighted Mean Absolute Error", "Scored by MAE.", "regression", "mae", "a guess"),
        ("NWRMSLE", "", "regression", "rmsle", "a guess"),
        ("Weighted Gini", "", "binary", "gini", "a guess"),
        ("Group Mean Log MAE", "Scored by the mean absolute error.", "regression", "mae", "a guess"),
        ("Jigsaw Bias AUC", "", "binary", "auc", "a guess"),
        ("Mean Columnwise Area Under Receiver Operating Characteristic Curve", "", "multilabel", "auc", "a fact"),
        ("", "Submissions are evaluated on the stratified Brier score.", "binary", "brier", "a guess"),
        ("", "Submissions are evaluated on the group mean of the MAE.", "regression", "mae", "a guess"),
        ("", "Scored by the log of the mean absolute error.", "regression", "mae", "a guess"),
        ("", "Scored by AUC, averaged over users.", "binary", "auc", "a guess"),
        ("", "Scored by partial AUC.", "binary", "auc", "a guess"),
        ("", "Scored by the F-beta score.", "binary", "f1", "a guess"),
        ("", "Scored by the mean of AUC and log loss.", "binary", "auc", "a guess"),
        ("", "Scored by the linear weighted kappa.", "ordinal", "qwk", "a guess"),
        ("", "Scored by the F1 score.", "multiclass", "f1_macro", "a guess"),
        ("", "Entries are scored by the concordance index. It tells the accuracy.", "binary", "accuracy", "a guess"),
        ("", "Entries are judged for accuracy using the pinball loss.", "ordinal", "accuracy", "a guess"),
        ("", "We care about accuracy for all of our patients. The metric is log loss.", "binary", "log_loss", "a fact"),
        ("", "Scored by RMSE, not by accuracy.", "ordinal", "rmse", "a fact"),
        ("", "Scored by the weighted F1 score.", "multiclass", "f1_weighted", "a fact"),
        ("", "Scored by AUC, averaged over the two targets.", "multilabel", "auc", "a fact"),
    ],
)
def test_a_metric_is_a_fact_only_where_all_of_its_name_is_understood(name, page, kind, metric, standing):
    task, found = settled(name, page, kind)
    assert (task.metric, found) == (metric, standing)


@pytest.mark.parametrize(
    ("name", "page", "weight"),
    [
        ("Weighted RMSE", "", "sample_weight"),
        ("", "Scored by WMAE.", "sample_weight"),
        ("", "Scored by RMSE. Each row is weighted by its `exposure`.", "exposure"),
        ("", "Scored by the weighted MAE, where w = 5 if it is a holiday, and 1 otherwise.", "IsHoliday=TRUE:5"),
        ("", "Scored by MAE. Errors on holidays count three times.", "IsHoliday=TRUE:3"),
        ("", "Scored by RMSE.", "None"),
    ],
)
def test_weights_are_taken_from_where_the_overview_says(name, page, weight):
    columns = {"sample_weight": 2.5, "exposure": np.arange(60) / 9, "IsHoliday": ["TRUE", "FALSE", "FALSE"] * 20}
    task, standing = settled(name, page, **columns)
    assert (str(task.weight), standing) == (weight, "a fact")


def test_weights_reach_the_score_the_blends_loss_and_the_threshold(tmp_path):
    table = labelled()[0].assign(mass=lambda rows: np.where(rows.y == 1, 9, 1))
    folder = write(tmp_path / "d", table, overview="F1")
    plain, data, by_class = (understood(folder, weight=flag) for flag in (None, "mass", "y=1:9"))
    assert len({plain.competition.hash, data.competition.hash}) == 2 and (data.weights == by_class.weights).all()
    chance = data.train.height.rank(pct=True).to_numpy()
    oof = np.stack([data.form.check(chance, len(chance))] * 3)
    scorers = [Scorer(one, Folds.make(one)) for one in (plain, data)]
    assert scorers[1].rule(oof).cuts[0] < scorers[0].rule(oof).cuts[0] - 0.1
    expected = sk.log_loss(data.train.y, chance.clip(0, 1 - 1e-6), sample_weight=data.train.mass)
    assert scorers[1].loss.row_losses(oof).mean() == pytest.approx(expected, rel=1e-3)
    data = understood(folder, weight="mass", metric="auc", types={"mass": "dropped"})
    assert "mass" not in data.test and "Weights" in task_view.describe(data.competition)
    expected = sk.roc_auc_score(data.train.y, chance, sample_weight=data.train.mass)
    assert cv_of(data, chance)["cv"] == pytest.approx(expected)
    for flag, message in (("height", "0 or more"), ("town=Rome:2", "Its values are ayr"), ("lbs", "no column")):
        with pytest.raises(UserError, match=message):
            understood(folder, weight=flag)


def test_a_few_targets_below_zero_count_as_zero_in_a_metric_of_logarithms(tmp_path):
    table = labelled("regression")[0]
    table.loc[[0, 4, 8], "y"] = [-0.5, -3, -40]
    data = understood(write(tmp_path / "d", table, overview="RMSLE"))
    assert data.competition.metric == "rmsle" and "below 0 in 3 train rows" in data.competition.warnings[0]
    truth = table.y[table.index % 4 != 3].clip(lower=0)
    assert cv_of(data, np.ones(300))["cv"] == pytest.approx(sk.root_mean_squared_log_error(truth, np.ones(300)))


@pytest.mark.parametrize("overview", ["log loss", "the Brier score", "accuracy", ""])
def test_one_hot_targets_are_classes_whose_row_sums_to_one(tmp_path, overview):
    table = labelled("multiclass")[0]
    table = table.join(pd.get_dummies(table.pop("y"), dtype=int))
    data = understood(write(tmp_path / "d", table, ["low", "mid", "top"], overview))
    given = np.random.RandomState(0).rand(100, 3) ** 9
    entry = entry_of(data, given, tmp_path).drop(columns="id")
    assert np.allclose(entry.sum(axis=1), 1, atol=1e-9) and (entry.to_numpy().argmax(1) == given.argmax(1)).all()


def test_classes_named_by_numbers_are_classes_and_round_amounts_are_not(tmp_path):
    table = people(3200)[0].assign(y=lambda rows: 10007 + 13 * (rows.index // 3 % 1050))
    assert understood(write(tmp_path / "a/d", table, sample={"y": "10007 10020"})).competition.metric == "map@2"
    few_shots = write(tmp_path / "c/d", table[:400].assign(y=table.index[:400] % 250), overview="MAP@5")
    assert understood(few_shots).competition.kind == "multiclass"
    random = np.random.RandomState(0)
    popular = np.where(random.rand(3200) < 0.3, random.choice([5000, 9999], 3200), random.randint(900, 40000, 3200))
    table = table.assign(y=random.choice([0, 500, 1000, 2500, 5000, 10000], 3200), given=popular, dept=popular * 7 + 3)
    found = understood(write(tmp_path / "b/d", table)).competition
    assert (found.kind, found.columns["given"], found.columns["dept"]) == ("regression", "number", "code")


def test_a_medians_error_is_not_zero_where_its_folds_differ(tmp_path):
    table = people(4000)[0].assign(y=np.arange(4000.0))
    data = understood(write(tmp_path / "d", table), metric="median_ae")
    score = cv_of(data, data.train.y + np.array([0.25, 0.375, 0.375, 0.375, 0.5])[Folds.make(data).assignment[0]])
    assert score["cv"] == 0.375 and score["se"] == pytest.approx(np.std(score["fold_scores"], ddof=1) / 5**0.5)


def test_a_tiny_score_or_error_is_not_shown_as_zero():
    assert [figure(1.234e-9), figure(1.234e-9, 5e-11), figure(0.5, 2e-7), figure(0.0), figure(0.12345, 0.002)] == [
        "1.23e-09", "1.23e-09 ± 5.0e-11", "0.50000 ± 2.0e-07", "0.00000", "0.12345 ± 0.00200",
    ]  # fmt: skip


def test_a_metric_file_that_names_the_target_does_not_find_the_submissions_column_in_its_solution(tmp_path):
    source = """import pandas as pd
def score(solution, submission, row_id):
    both = pd.concat([solution, submission.drop(columns=row_id)], axis=1)
    return float(abs(both["y"].to_numpy() - both["prediction"].to_numpy()).mean())
"""
    folder = write(tmp_path / "d", labelled("regression")[0], sample={"prediction": 0})
    for text in (source, "def score(a, b, row_id):\n    return abs(a.prediction - b.prediction).mean()\n"):
        data = understood(folder, metric="own.py", metric_source=text)
        assert cv_of(data, np.ones(300))["cv"] == pytest.approx((data.train.y - 1).abs().mean())


def test_the_flags_turn_the_entry_round_and_weight_cv_and_the_local_board(box):
    table, score = people()
    table = table.assign(mass=1 + 4 * (table.town == "Ayr"), y=np.where(score > 1, "fraud", "legit"))
    folder = write(box.base / "data", table, overview="AUC", sample={"y": 0.5})
    flags = "--answers", box.base / "answers.csv", "--folds", "2", "--weight", "mass", "--drop", "weight"
    shown = box.run("init", "own", "--data", folder, *flags).stdout
    assert all(part in shown for part in ("a guess: it is the rarer", "--positive 'legit'", "weight (--drop)"))
    source = """def fit_predict(train, test, task):
    assert "weight" not in train and task.weights(train).std() > 0
    chance = 1 / (1 + 2.7 ** -test.height)
    return chance if task.classes[1] == "fraud" else 1 - chance
"""
    cv = box.json("experiment", "run", box.write("src/a.py", source))["cv"]
    board, first = box.json("submit")["board"], pd.read_csv(box.workspace / "submissions/best.csv")
    for rows, found in ((table[table.index % 4 != 3], cv), (table[7::8], board)):
        assert found == pytest.approx(sk.roc_auc_score(rows.y == "fraud", rows.height, sample_weight=rows.mass))
    assert "the positive class from fraud to legit" in box.run("task", "--positive", "legit").stdout
    assert np.allclose(pd.read_csv(box.workspace / "submissions/best.csv").y, 1 - first.y, atol=1e-6)
