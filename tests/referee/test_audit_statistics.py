"""The audit's two judgements that rest on chance, over many seeded draws."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import samples
from sklearn.preprocessing import TargetEncoder

from autokg.contest.folds import Folds
from autokg.referee.audit import lookups
from autokg.referee.audit.comparison import Comparison
from autokg.referee.audit.target_encodings import TargetEncodings
from autokg.referee.scorer import Scorer


@pytest.fixture(scope="module", params=["binary", "multiclass", "regression"])
def town(request, tmp_path_factory):
    """A table whose label depends on its shop, with the true effect of each. Some shops are far larger than others."""
    random = np.random.RandomState(3)
    table, score = samples.people(1200)
    effects, shop = random.normal(size=60), (60 * random.rand(len(table)) ** 3).astype(int)
    signal = 2 * effects[shop] + score / 2
    label = {
        "binary": (signal > 1).astype(int),
        "multiclass": pd.cut(signal, [-99, -1, 1, 99], labels=["low", "mid", "top"]).astype(str),
        "regression": np.exp(signal / 2).round(3),
    }[request.param]
    table = table.assign(shop=[f"s{one}" for one in shop], y=label)
    data = samples.understood(samples.write(tmp_path_factory.mktemp("town") / "data", table), stratified=True, folds=3)
    scorer = Scorer(data, Folds.make(data))
    number = pd.Series(data.truth.ravel() if request.param == "regression" else data.truth == 1, dtype=float)
    return SimpleNamespace(scorer=scorer, train=data.train.assign(number=number), effects=effects, kind=request.param)


def found_in(town, value):
    return [found for table in lookups.within(value) if (found := TargetEncodings(town.scorer, 0).find(table))]


def test_encodings_of_the_whole_table_are_found_however_they_are_kept(town):
    groups, train = town.train.groupby("shop").number, town.train
    smoothed = (groups.sum() + 20 * train.number.mean()) / (groups.size() + 20)
    fitted = TargetEncoder(smooth=5.0, target_type="continuous").fit(train[["shop"]], train.number)
    by_row = train.shop.map(smoothed).to_numpy()
    for kept in (groups.mean(), smoothed.to_dict(), {"shop": smoothed.round(5).to_dict()}, fitted, by_row):
        assert "the target's mean by shop" in found_in(town, kept)[0]


def test_what_a_fold_may_know_is_not_taken_for_a_leak(town):
    random, train = np.random.RandomState(0), town.train
    own = train.iloc[town.scorer.folds.rows(0)[0]]
    shops = [f"s{one}" for one in range(60)]
    honest = [
        own.groupby("shop").number.mean(),
        own[["id", "y"]],
        train.shop.value_counts(),
        train.groupby("shop").height.mean(),
    ]
    honest.append(pd.DataFrame({"id": train.id, "y": random.permutation(train.y)}))
    for sharpness in random.uniform(0.3, 5, 8):
        truth = {"chance": 1 / (1 + np.exp(-sharpness * town.effects)), "size": np.exp(town.effects * sharpness / 4)}
        honest.append(pd.DataFrame({"shop": shops, **truth, "flag": town.effects > 0.5}))
    assert [found_in(town, table) for table in honest] == [[]] * len(honest)


def test_honest_randomness_passes_and_a_real_lead_does_not(town):
    scorer, random = town.scorer, np.random.RandomState(0)
    rows = scorer.folds.rows(0)[1]
    perfect = scorer.truth if town.kind == "regression" else np.eye(scorer.competition.width)[scorer.truth]

    def drawn(skill, luck):
        """Predictions whose quality differs from run to run, besides the noise in each row."""
        share = np.clip(skill + luck * random.normal(), 0, 0.95)
        return (
            share * perfect
            + (1 - share) * perfect[random.permutation(len(perfect))] / 2
            + (1 - share) * perfect.mean(axis=0) / 2
        )

    def is_rejected(recorded_skill, luck):
        oof = np.stack([drawn(recorded_skill, luck)] * len(scorer.folds.assignment))
        return Comparison(scorer, oof, 0).is_irreproducible(drawn(0.3, luck)[rows], lambda: drawn(0.3, luck)[rows])

    assert not any(is_rejected(0.3, luck) for luck in (0, 0.02, 0.08) for _ in range(20))
    assert all(is_rejected(0.9, luck) for luck in (0, 0.02) for _ in range(10))
