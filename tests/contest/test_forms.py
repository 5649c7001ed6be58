"""The contract of a form. A kind of task that is registered without a case here fails."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from samples import labelled, understood, write
from sandbox import REPOSITORY

from autokg.contest import submission
from autokg.contest.forms.validation import InvalidPredictions
from autokg.contest.kinds import KINDS
from autokg.contest.metrics import formulas

# tests/task_files covers the opaque form.
NUMERIC = [kind for kind, traits in KINDS.items() if traits.form != "opaque"]
# For each kind: the sample's kind of target, and a metric.
CASES = {
    "binary": [("binary", "log_loss"), ("binary", "f1")],
    "multiclass": [("multiclass", "balanced_log_loss"), ("multiclass", "map@2"), ("ordinal", "qwk")],
    "multilabel": [("multilabel", "auc"), ("multilabel", "f1")],
    "regression": [("two_values", "rmsle"), ("regression", "mape"), ("regression", "rmspe")],
}


@pytest.fixture(scope="module", params=[(kind, *case) for kind in NUMERIC for case in CASES[kind]], ids=" ".join)
def data(request, tmp_path_factory):
    kind, sort, metric = request.param
    table, targets = labelled(sort)
    folder = write(tmp_path_factory.mktemp("form") / "download", table, targets, sample=False)
    return understood(folder, metric=metric, targets=targets, kind=kind)


def test_labels_come_back_from_what_experiments_see(data):
    form, shown = data.form, data.train[data.competition.targets]
    assert form.is_labelled(data.truth).all()
    np.testing.assert_array_equal(form.encode(shown), data.truth)
    assert form.is_labelled(form.encode(shown.astype("str").mask(shown.index.to_series() == 3, ""))).argmin() == 3


def test_the_metric_and_its_surrogate_agree_on_which_predictions_are_better(data):
    form, truth = data.form, data.truth
    ladder = form.constant(truth, len(truth)), form.simulate(truth), form.perfect(truth)
    scores = [form.metric.sign * formulas.score(form.metric, truth, form.answers(one)) for one in ladder]
    losses = [form.loss(truth).row_losses(one[None]).mean() for one in ladder]
    assert scores[0] < scores[1] < scores[2] and losses[0] > losses[1] > losses[2]


def test_the_surrogates_gradient_is_its_derivative(data):
    loss, rows = data.form.loss(data.truth), np.arange(0, len(data.truth), 3)
    cells, part = loss.reduce(data.form.simulate(data.truth)[None], rows), loss.on(rows)
    step = 1e-7 * np.abs(cells)
    rise = part.with_grad(cells + step)[0] - part.with_grad(cells - step)[0]
    np.testing.assert_allclose(rise / (2 * step), part.with_grad(cells)[1], rtol=1e-3, atol=1e-4)


def test_predictions_survive_checking_storing_mixing_and_a_submission(data, tmp_path):
    form, rows = data.form, len(data.test)
    predictions = form.simulate(data.truth)[:rows]
    assert predictions.shape == (rows, len(form.outputs)) == (rows, data.competition.width)
    np.testing.assert_allclose(form.stored(form.check(predictions.tolist(), rows)), predictions, rtol=1e-6)
    np.testing.assert_allclose(form.from_linear(form.to_linear(predictions)), predictions)
    np.testing.assert_allclose(form.from_logits(form.to_logits(predictions)), predictions, atol=1e-3)
    submission.write(data, form.answers(predictions), path := tmp_path / "entry.csv")
    np.testing.assert_allclose(submission.read(data.competition, data.ids, path), form.answers(predictions))


def test_what_is_no_prediction_is_refused(data):
    good = data.form.constant(data.truth, 9)
    for bad in (None, good[1:], np.hstack([good, good]), good * np.nan, [["a"] * good.shape[1]] * 9):
        with pytest.raises(InvalidPredictions):
            data.form.check(bad, 9)


def test_nothing_that_handles_predictions_asks_for_the_kind_of_task():
    package, asking = REPOSITORY / "autokg", []
    folders = ("runtime", "experiments", "referee", "export", "board", "contest/hosts")
    modules = [Path("contest", f"{name}.py") for name in ("dataset", "submission", "custom_metric", "folds", "checks")]
    for path in [
        *(one for folder in folders for one in (package / folder).rglob("*.py")),
        *map(package.joinpath, modules),
    ]:
        for node in ast.walk(ast.parse(path.read_text())):
            is_kind = isinstance(node, ast.Constant) and node.value in NUMERIC
            if is_kind or (isinstance(node, ast.Attribute) and re.search(r"truth\.ndim$", ast.unparse(node))):
                asking.append(f"{path.relative_to(package)}:{node.lineno}")
    assert asking == []
