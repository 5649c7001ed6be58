"""Extracts a solution's model, techniques and features by static analysis, and its lesson from the review."""

import ast
import re
import warnings

from cbr.cases import Solution

_MODEL = re.compile(
    r"\w*(?:Classifier|Regressor|Regression|Booster|Forest|Bayes|NB|Net|Ridge|Lasso)(?:CV)?"
    r"|Linear|Kernel|Neighbours|Sequential|\w*SV[CR]|AutoModel\w*"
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
    "tuning": r"optuna|searchcv|\btun(?:e|ed|ing)\b",
    "early stopping": r"early.?stopping",
}


class Code:
    def __init__(self, source: str) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(source.removeprefix("\ufeff"))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            tree = ast.Module(body=[], type_ignores=[])
        self.docstring = ast.get_docstring(tree) or ""
        self._nodes = list(ast.walk(tree))
        self._calls = [node for node in self._nodes if isinstance(node, ast.Call)]

    def solution(self, name: str, notes: str = "") -> Solution:
        called = {_last_name(call.func) for call in self._calls}
        models = {one for one in called if _MODEL.fullmatch(one)}
        models |= {
            _TRAINERS[owner]
            for call in self._calls
            if isinstance(call.func, ast.Attribute) and call.func.attr == "train"
            if (owner := _last_name(call.func.value)) in _TRAINERS
        }
        steps = {one for one in called - models if one[:1].isupper() and not _NOT_FEATURES.fullmatch(one)}
        text = " ".join([notes, *called, *models, *(word.arg or "" for call in self._calls for word in call.keywords)])
        techniques = [label for label, pattern in _TECHNIQUES.items() if re.search(pattern, text, re.IGNORECASE)]
        return Solution(name, " + ".join(sorted(models)), techniques, sorted(steps | self._new_columns()))

    def facts(self) -> set[str]:
        """The set of calls, constants, arguments and operators. It ignores comments, layout and variable names."""
        docstrings = {id(node.value) for node in self._nodes if isinstance(node, ast.Expr)}
        facts = {f"call {_last_name(call.func)}" for call in self._calls}
        for node in self._nodes:
            if isinstance(node, ast.Constant) and id(node) not in docstrings:
                facts.add(repr(node.value))
            elif isinstance(node, ast.keyword):
                facts.add(f"{node.arg}={_constant(node.value)}")
            elif isinstance(node, ast.Dict):
                facts |= {f"{_constant(a)}:{_constant(b)}" for a, b in zip(node.keys, node.values, strict=True)}
            elif isinstance(node, ast.Attribute):
                facts.add(f"call {node.attr}")
            elif isinstance(node, ast.operator | ast.cmpop):
                facts.add(type(node).__name__)
        return facts

    def options(self) -> set[str]:
        """The keyword arguments that choose a behaviour. Unlike a number, one of these makes another program."""
        given = [node for node in self._nodes if isinstance(node, ast.keyword) and isinstance(node.value, ast.Constant)]
        return {
            f"{node.arg}={_constant(node.value)}"
            for node in given
            if isinstance(ast.literal_eval(node.value), str | bool)
        }

    def _new_columns(self) -> set[str]:
        stored = [node.slice for node in self._nodes if isinstance(node, ast.Subscript) and type(node.ctx) is ast.Store]
        assigned = [word.arg for call in self._calls if _last_name(call.func) == "assign" for word in call.keywords]
        named = [node.value for node in stored if isinstance(node, ast.Constant)]
        return {name for name in (*named, *assigned) if isinstance(name, str)}


def remarks(notes: str, experiment: str) -> str:
    """The lines of the notes whose first experiment id is this one."""
    mention = re.compile(rf"(?<![\w-]){re.escape(experiment)}(?![\w-])")
    lines = []
    for line in notes.splitlines() if experiment else []:
        found = mention.search(line)
        if found and not re.search(r"(?<![\w-])\d{4,}-[^\W\d]", line[: found.start()]):
            lines.append(re.sub(r"^\s*(?:[-*#]+|\d+\.)\s+", "", line).strip())
    return " ".join(dict.fromkeys(lines))


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _constant(node: ast.AST | None) -> str:
    return repr(node.value) if isinstance(node, ast.Constant) else ""
