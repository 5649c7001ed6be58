"""Finds the hyperparameters in someone else's code, and writes the code again with other values."""

import ast
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from autokg.toolkit.registry import PARTS
from autokg.toolkit.search import Settings, Space, applied

_MOST = 10


@dataclass(frozen=True)
class _Kind:
    # The search goes this many times below and above the author's value.
    factor: float
    # An int marks a hyperparameter that must be one.
    least: float = 0.0
    most: float = float("inf")


# As LightGBM, XGBoost, CatBoost, scikit-learn, torch and the toolkit name them.
_KINDS = {
    name: kind
    for names, kind in {
        "num_leaves max_leaves max_leaf_nodes": _Kind(3, 2),
        "min_child_samples min_data_in_leaf min_samples_leaf n_neighbors": _Kind(3, 1),
        "n_estimators iterations num_boost_round rounds": _Kind(2, 1),
        "max_depth depth": _Kind(1.5, 1, 16),
        "learning_rate eta lr": _Kind(2),
        "reg_lambda lambda_l2 l2_leaf_reg l2_regularization reg_alpha lambda_l1 weight_decay": _Kind(5),
        "min_child_weight C alpha gamma smoothing": _Kind(4),
        "subsample bagging_fraction colsample_bytree feature_fraction rsm max_features": _Kind(1.7, 0.0, 1.0),
        "dropout": _Kind(2, 0.0, 0.7),
    }.items()
    for name in names.split()
}


class Tunable:
    """A file's hyperparameters: numbers that it gives to known names, and those that its toolkit models leave unset."""

    def __init__(self, source: str) -> None:
        self._source = source.encode()
        # Offsets in the syntax tree count bytes, from the start of a line.
        self._starts = [0]
        for line in self._source.splitlines(keepends=True):
            self._starts.append(self._starts[-1] + len(line))
        with warnings.catch_warnings(action="ignore"):
            self._tree = ast.parse(source)
        self._literals: dict[str, ast.Constant] = {}
        self._call: ast.Call | None = None
        self.space: Space = self._find_literals()
        self.values: Settings = {name: node.value for name, node in self._literals.items()}
        self.space = {**self.space, **self._find_toolkit_model()}

    def written(self, settings: Settings, docstring: str | None = None) -> str:
        """The source with these settings. All else stays as it is, comments included."""
        edits = [(*self._span(node), repr(settings[name])) for name, node in self._literals.items() if name in settings]
        if self._call:
            unset = {name: value for name, value in settings.items() if name not in self._literals}
            edits += self._added(self._call, applied({}, unset))
        if docstring and ast.get_docstring(self._tree) is not None:
            edits.append((*self._span(self._tree.body[0]), repr(docstring)))
        elif docstring:
            edits.append((0, 0, f"{docstring!r}\n"))
        text = self._source
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new.encode() + text[end:]
        return text.decode()

    def _find_literals(self) -> Space:
        space: dict[str, tuple[float, float]] = {}
        seen = Counter[str]()
        for name, node in sorted(_named_numbers(self._tree), key=lambda found: self._span(found[1])):
            kind, value = _KINDS[name], node.value
            assert isinstance(value, int | float)
            low, high = max(kind.least, value / kind.factor), min(kind.most, value * kind.factor)
            is_count = isinstance(kind.least, int)
            # A share where a count is expected, or the other way round, means something else.
            is_usual = isinstance(value, int) if is_count else isinstance(value, float) or kind.most > 1
            if is_usual and 0 < low <= value <= high and len(space) < _MOST:
                seen[name] += 1
                key = name if seen[name] == 1 else f"{name} #{seen[name]}"
                space[key] = (round(low), round(high)) if is_count else (float(low), float(high))
                self._literals[key] = node
        return space

    def _find_toolkit_model(self) -> Space:
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Call) and (part := PARTS.get(ast.unparse(node.func).removeprefix("tk."))):
                given = {keyword.arg for keyword in node.keywords}
                is_plain = [ast.unparse(one) for one in node.args] == ["task"] and None not in given
                if part.space and is_plain and b"autokg" in self._source:
                    self._call, taken = node, given | self._literals.keys()
                    return {name: one for name, one in part.space.items() if name.rpartition(".")[2] not in taken}
        return {}

    def _added(self, call: ast.Call, arguments: Settings) -> Iterator[tuple[int, int, str]]:
        """Insertions only, since the call may hold literals that change too."""
        given, after_task = {keyword.arg: keyword.value for keyword in call.keywords}, self._span(call.args[0])[1]
        for name, value in arguments.items():
            if name in given:
                start, end = self._span(given[name])
                yield from ((start, start, "{**("), (end, end, f" or {{}}), {repr(value)[1:]}"))
            else:
                yield after_task, after_task, f", {name}={value!r}"

    def _span(self, node: ast.expr | ast.stmt) -> tuple[int, int]:
        assert node.end_lineno and node.end_col_offset is not None
        return self._starts[node.lineno - 1] + node.col_offset, self._starts[node.end_lineno - 1] + node.end_col_offset


def _named_numbers(tree: ast.AST) -> Iterator[tuple[str, ast.Constant]]:
    """Keyword arguments, dictionaries' items and constants, such as `depth=6`, `"depth": 6` and `DEPTH = 6`."""
    for node in ast.walk(tree):
        pairs: list[tuple[object, ast.expr]] = []
        if isinstance(node, ast.keyword):
            pairs = [(node.arg, node.value)]
        elif isinstance(node, ast.Dict):
            pairs = [(getattr(key, "value", None), value) for key, value in zip(node.keys, node.values, strict=True)]
        elif isinstance(node, ast.Assign) and (constant := getattr(node.targets[0], "id", "")).isupper():
            pairs = [(constant.lower(), node.value)]
        for name, value in pairs:
            is_number = isinstance(value, ast.Constant) and type(value.value) in (int, float)
            if is_number and isinstance(value, ast.Constant) and isinstance(name, str) and name in _KINDS:
                yield name, value
