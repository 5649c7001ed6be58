"""For `pairs`: logistic regression on the teams' differences, which is symmetric in the two teams."""

import numpy as np
from sklearn.linear_model import LogisticRegression


def fit_predict(train, test, task):
    seeds = task.table("seeds").set_index(["season", "team"]).seed

    def strengths(rows, side):
        seed = seeds.reindex(list(zip(rows.season, rows[side], strict=True))).fillna(seeds.max()).to_numpy()
        return np.c_[seed / 4, np.log(seed)]

    known, asked = (strengths(rows, "first") - strengths(rows, "second") for rows in (train, test))
    return LogisticRegression(fit_intercept=False).fit(known, train.first_wins).predict_proba(asked)
