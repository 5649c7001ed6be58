"""The quick ways to a jackknife give the figures of the plain one."""

from dataclasses import replace

import numpy as np
import pytest
from samples import labelled, understood, write

from autokg.contest import metrics
from autokg.contest.metrics import formulas, jackknife


def case(metric, kind, random, rows):
    if kind == "regression":
        return 1 + random.rand(rows, 2), (1 + random.rand(rows, 2)).round(1)
    if kind == "multilabel":
        truth, chances = (random.rand(rows, 3) < 0.4).astype(float), random.rand(rows, 3).round(1).clip(0.1, 0.9)
        return truth, chances.round() if metric.needs == "labels" else chances
    shares = [0.8, 0.2] if kind == "binary" else [0.5, 0.3, 0.15, 0.05]
    truth, chances = random.choice(len(shares), rows, p=shares), random.dirichlet(shares, rows).round(1) + 0.01
    ranked = np.argsort(-chances)
    return truth, {"labels": ranked[:, 0], "ranking": ranked[:, :2]}.get(metric.needs, chances)


@pytest.mark.parametrize("metric", metrics.METRICS.values(), ids=str)
def test_each_metric_has_the_same_figures_with_ties_and_missing_classes(metric):
    random = np.random.RandomState(0)
    for kind in metric.kinds:
        for rows, parts in ((900, 4), (24, 12), (9, 1)):
            truth, answer = case(metric, kind, random, rows)
            blocks, folds = (random.permutation(rows) % count for count in (parts, 3))
            plain = jackknife.plainly(lambda at, y=truth, p=answer: formulas.score(metric, y[at], p[at]), blocks, folds)
            for quick, slow in zip(jackknife.scores(metric, truth, answer, blocks, folds), plain, strict=True):
                np.testing.assert_allclose(quick, slow, rtol=1e-10, atol=1e-12, err_msg=f"{kind}, {rows} rows")


@pytest.mark.parametrize("name", ["f1", "f1_macro", "mcc", "kappa"])
def test_counting_finds_the_threshold_that_scoring_each_one_does(tmp_path, name):
    data = understood(write(tmp_path / "d", *labelled()), metric=name)
    chance = (0.3 * data.truth + 0.6 * np.random.RandomState(0).rand(len(data.truth))).round(2)
    counting, scoring, predictions = data.form, data.form, np.column_stack([1 - chance, chance])
    scoring.metric = replace(counting.metric, is_custom=True)

    def merit(rule):
        return formulas.score(counting.metric, data.truth, counting.answers(predictions, rule))

    assert counting.fit_rule(data.truth, predictions, None) == scoring.fit_rule(data.truth, predictions, merit)
