"""Similarities, style, and decisions that play to the metric."""

import numpy as np
import pandas as pd
import pytest
from samples import understood, write
from toolkit_tasks import first_fold, phrases, texts

from autokg import toolkit as tk


def test_similarities_find_what_two_phrases_share(tmp_path):
    train, test, task, truth = first_fold(phrases(tmp_path / "download"), tmp_path)
    features = tk.Joined([tk.TableFeatures(task), tk.Similarities(task)])
    values = tk.fit_and_predict(tk.Booster(task, 0.3, rounds=30), train, test, task, features)
    assert np.abs(values[: len(truth)] - truth).mean() < 0.1


def test_style_counts_sentences_and_rare_words_whatever_the_order(tmp_path):
    task = first_fold(texts(tmp_path / "download"), tmp_path)[2]
    table = pd.DataFrame({"said": ["The cat sat. The cat sat.", "The cat deliberated extraordinarily", None, "42"]})
    made = tk.Style(task).fit_transform(table)
    assert made["said: sentence length"][:2].tolist() == [3, 4] and made["said: unique words"][:2].tolist() == [0, 0.5]
    assert made["said: log frequency"][0] > made["said: log frequency"][1] and made[2:].isna().all(axis=None)
    pd.testing.assert_frame_equal(tk.Style(task).fit_transform(table[::-1]), made[::-1])


@pytest.mark.parametrize(("metric", "best"), [("mae", 6), ("mape", 2), ("median_ae", 9)])
def test_a_distribution_answers_for_the_metric(tmp_path, metric, best):
    rng = np.random.RandomState(0)
    table = pd.DataFrame({"id": range(4000), "times": rng.choice([1, 2], 4000, p=[0.7, 0.3])})
    table["y"] = np.where(table.times == 2, 50.5, rng.choice([2, 6, 9], 4000, p=[0.33, 0.25, 0.42]))
    train, test, task, _ = first_fold(
        understood(write(tmp_path / "d", table), metric=metric, kind="regression"), tmp_path
    )
    values = tk.fit_and_predict(tk.Distribution(task, trees=5), train, test, task)[:, 0]
    assert values[test.times == 2] == pytest.approx(50.5, abs=0.1)
    assert values[test.times == 1] == pytest.approx(best, abs=0.1)
