"""Boosted trees on encoded categories. Copy this file, and say here what your change should show."""

from sklearn.pipeline import make_pipeline

from autokg import toolkit as tk


def fit_predict(train, test, task):
    """train has the targets, test does not. Return one row of predictions per row of test."""
    features = make_pipeline(tk.TableFeatures(task), tk.Counts())
    model = make_pipeline(tk.TargetEncoding(fewest=20), tk.Booster(task, params={"num_leaves": 15}))
    return tk.fit_and_predict(model, train, test, task, features)
