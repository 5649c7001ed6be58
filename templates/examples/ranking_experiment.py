"""For `ranking`: a softmax regression weighs each entry's likeness to the item, by its name and by its train items."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.feature_extraction.text import TfidfVectorizer

SHORTLIST = 100


def likeness(queries, others):
    words = TfidfVectorizer(sublinear_tf=True, dtype=np.float32).fit([*queries, *others])
    return (words.transform(queries) @ words.transform(others).T).toarray()


def fit_predict(train, test, task):
    catalogue, both = task.table("catalogue"), pd.concat([train, test], ignore_index=True)
    labels = pd.Index(catalogue.entry_id).get_indexer(train.entry_id)
    # A train item must not find its own question among its neighbours, since no test item can.
    is_other = both.question_id.to_numpy()[:, None] != train.question_id.to_numpy()
    order = np.argsort(labels, kind="stable")
    seen, starts = np.unique(labels[order], return_index=True)
    features = []
    for text in (both.question, both.option):
        by_name, by_neighbour = likeness(text, catalogue.name), np.zeros((len(both), len(catalogue)), "float32")
        near = likeness(text, text[: len(train)]) * is_other
        by_neighbour[:, seen] = np.maximum.reduceat(near[:, order], starts, axis=1)
        features += [by_name, by_neighbour]
    shortlist = np.argsort(-sum(features), axis=1)[:, :SHORTLIST]
    x = np.stack([np.take_along_axis(one, shortlist, axis=1) for one in features], axis=-1).astype(float)
    truth = shortlist[: len(train)] == labels[:, None]
    known, truth = x[: len(train)][truth.any(axis=1)], truth[truth.any(axis=1)]

    def loss(weights):
        logs = log_softmax(known @ weights, axis=1)
        return -logs[truth].mean(), np.einsum("ik,ikf->f", np.exp(logs) - truth, known) / len(known)

    chances = softmax(x[len(train) :] @ minimize(loss, np.zeros(len(features)), jac=True).x, axis=1)
    ids = catalogue.entry_id.to_numpy()[shortlist[len(train) :]]
    return [dict(zip(row, scores, strict=True)) for row, scores in zip(ids.tolist(), chances.tolist(), strict=True)]
