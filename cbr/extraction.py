"""Extracts a solution's model, techniques, features and settings from its code, and its lesson from the review."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from cbr.cases import Solution
from cbr.program import Program, last_name
from cbr.text import bullets

_MODEL = re.compile(
    r"\w*(?:Classifier|Regressor|Regression|Booster|Forest|Bayes|NB|Net|Ridge|Lasso)(?:CV)?"
    r"|CatBoost|XGBoost|Linear|Kernel|Neighbours|Sequential|\w*SV[CR]|AutoModel\w*"
    r"|NaiveForecast|\w*Smoothing|LagModel|Distribution|Centroids|predict_(?:masks|spans|tags)"
)
_TRAINERS = {"lgb": "LightGBM", "lightgbm": "LightGBM", "xgb": "XGBoost", "xgboost": "XGBoost"}
_NOT_FEATURES = re.compile(r"DataFrame|Series|Pipeline|Path|Dataset|DMatrix|ColumnTransformer|\w*(?:Error|Exception)")
_TECHNIQUES = {
    "gradient boosting": r"boost|lgb|lightgbm|xgb",
    "random trees": r"forest|extra.?trees",
    "linear model": r"linear|logistic|ridge|lasso|elastic.?net",
    "neural network": r"neural|mlp|torch|keras",
    "kernel method": r"kernel|sv[cmr]\b",
    "naive Bayes": r"naive.?bayes|nomialnb",
    "nearest neighbours": r"neighbou?rs|\bknn",
    "target encoding": r"target.?encod",
    "count encoding": r"\bcounts\b|value_counts|(?:count|frequency).?encod",
    "one-hot encoding": r"one.?hot|get_dummies",
    "group statistics": r"groupby|aggregat",
    "interactions": r"\bpairs\b|\bratios\b|interaction|polynomial",
    "TF-IDF": r"tf.?idf",
    "embeddings": r"embed|sentence.?transformer|word2vec|fasttext|\bglove",
    "pretrained model": r"pre.?trained|transformers|\btimm\b|(?:text|image)embeddings",
    "fine-tuning": r"fine.?tun",
    "augmentation": r"augment",
    "text similarity": r"similarit|levenshtein|jaccard",
    "string parts": r"\bsplit\b|\bextract\b",
    "seasonality": r"season|fourier|dayofweek",
    "lags": r"\blags?\b|\bshift\b|\brolling\b",
    "scaling": r"\bscaled\b|scaler|standardi[sz]",
    "imputation": r"imput|fillna",
    "log transform": r"log1p|log.transform",
    "dimension reduction": r"\bpca\b|svd\b",
    "clustering": r"kmeans|cluster",
    "stacking": r"\boof\b|stacking",
    "residual learning": r"residual",
    "calibration": r"calibrat",
    "pseudo-labels": r"pseudo.?label",
    "tuning": r"optuna|searchcv|(?<!fine.)\btun(?:e|ed|ing)\b",
    "early stopping": r"early.?stopping",
}


def solution(program: Program, name: str, notes: str = "", tuned: Mapping[str, Any] | None = None) -> Solution:
    """`tuned` holds the settings that a search found while it ran."""
    called = {_callee(call) for call in program.calls}
    models = {one for one in called if _MODEL.fullmatch(one) or one in _TRAINERS.values()}
    steps = {one for one in called - models if one[:1].isupper() and not _NOT_FEATURES.fullmatch(one)}
    libraries, keywords = program.libraries(), (word.arg or "" for call in program.calls for word in call.keywords)
    text = " ".join([notes, *called, *libraries, *keywords])
    techniques = [label for label, pattern in _TECHNIQUES.items() if re.search(pattern, text, re.IGNORECASE)]
    settings: dict[str, dict[str, Any]] = {}
    for call in program.calls:
        if (callee := _callee(call)) in models | steps and (given := program.settings(call)):
            settings.setdefault(callee, given)
    if tuned:
        owner = next(iter(models)) if len(models) == 1 else "Tuned"
        settings[owner] = {**settings.get(owner, {}), **tuned}
    features = sorted(steps | _new_columns(program))
    return Solution(name, " + ".join(sorted(models)), techniques, features, settings, libraries, program.definitions())


def lesson(notes: str, experiment: str) -> str:
    """The items under the heading Lessons that begin with this experiment's id or number, without that."""
    items = bullets(notes, "Lessons?")
    names = "|".join(map(re.escape, (experiment, experiment.partition("-")[0])))
    opening = re.compile(rf"[*`]*(?:{names})(?![\w-])[*`]*[\s:,–—-]*(?:\*\*\s)?")
    found = (item[begun.end() :] for item in items if experiment and (begun := opening.match(item)))
    return " ".join(" ".join(found).split())


def remarks(notes: str, experiment: str) -> str:
    """The lines of the notes whose first experiment id is this one."""
    mention = re.compile(rf"(?<![\w-]){re.escape(experiment)}(?![\w-])")
    lines = []
    for line in notes.splitlines() if experiment else []:
        found = mention.search(line)
        if found and not re.search(r"(?<![\w-])\d{4,}-[^\W\d]", line[: found.start()]):
            lines.append(re.sub(r"^\s*(?:[-*#]+|\d+\.)\s+", "", line).strip())
    return " ".join(dict.fromkeys(lines))


def _callee(call: ast.Call) -> str:
    owner = last_name(call.func.value) if isinstance(call.func, ast.Attribute) and call.func.attr == "train" else ""
    return _TRAINERS.get(owner) or last_name(call.func)


def _new_columns(program: Program) -> set[str]:
    stored = [node.slice for node in program.nodes if isinstance(node, ast.Subscript) and type(node.ctx) is ast.Store]
    assigned = [word.arg for call in program.calls if last_name(call.func) == "assign" for word in call.keywords]
    named = [node.value for node in stored if isinstance(node, ast.Constant)]
    return {name for name in (*named, *assigned) if isinstance(name, str)}
