"""Recognises Kaggle's evaluation API, and reads its terms from the gateway's source without running it."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

from autokg.base.text import listing
from autokg.contest import splits, task_code
from autokg.contest.dataset import Dataset
from autokg.contest.evaluation_api import PACKAGE, EvaluationApi, server_files
from autokg.contest.inference import lag_tables

_DISTRIBUTIONS = {"grpc": "grpcio", "google": "protobuf", "polars": "polars"}
_MOUNTED = re.compile(r"/kaggle/input/(?:competitions/)?[^/]+/?(.*)")
_ASKS_FOR_API = re.compile(r"(?i)using the provided ([\w-]+ ){0,2}(evaluation|time.series) API")


def _find(raw: Path) -> EvaluationApi | None:
    """The terms that do not depend on the task."""
    for path in server_files(raw):
        classes = (node for node in _nodes(path) if isinstance(node, ast.ClassDef))
        servers = [one for one in classes if any(ast.unparse(base).endswith("InferenceServer") for base in one.bases)]
        if servers:
            folder = path.parent.parent.relative_to(raw).as_posix()
            return _with_terms(EvaluationApi(folder, f"{PACKAGE}.{path.stem}", servers[0].name, []), raw)
    return None


def assign(data: Dataset, overview: str) -> None:
    """Notes the API in the task, and makes the folds mirror the hidden test set instead of the published mock-up."""
    competition, raw = data.competition, data.raw
    if not (api := _find(raw)):
        if (raw / PACKAGE).is_dir() or _ASKS_FOR_API.search(overview):
            competition.warnings.append(
                f"It is entered through an API, but the data has no inference server in {PACKAGE}/. "
                "No export can score unless the whole download has one."
            )
        return
    if competition.task_file and not task_code.of(competition).has("batch"):
        competition.warnings.append(
            f"{competition.task_file.name} defines no `batch`, so the gateway must send the test items' very columns. "
            "Otherwise define batch(*arguments), which makes test items of what the gateway gives to `predict`."
        )
    competition.evaluation_api, named = api, _strings(_gateway(api, raw))
    clocks = [name for name in data.test if splits.is_clock(name, data.test[name])]
    has_lags = bool(lag_tables.candidates(data))
    leading = [name for name in clocks if name in named or has_lags or name == data.test.columns[0]]
    _validate_by_time(data, leading[0] if leading else None)
    if competition.validation.scheme == "time":
        column = str(competition.validation.column)
        api.batch_by = [column, *(name for name in clocks if name in named and name != column)]
        api.lags = lag_tables.find(data)
    own = {PurePosixPath(name).name for name in (competition.files.test, *competition.lag_files) if name}
    others = {PurePosixPath(name).name for name in named if name.endswith((".csv", ".parquet"))} - own
    if not competition.task_file and (others := others & {PurePosixPath(name).name for name in data.files.paths}):
        competition.warnings.append(
            f"The gateway also serves {listing(sorted(others))}, and experiments see only the published copy. "
            "To use the hidden rows, join them in a task file's `prepare` and `batch`."
        )


def _validate_by_time(data: Dataset, clock: str | None) -> None:
    competition, told = data.competition, data.competition.overrides
    if competition.validation.scheme == "time":
        clock = competition.validation.column
    elif clock is None or competition.task_file or told.group or told.stratified or data.train[clock].nunique() < 3:
        return
    else:
        competition.evidence["validation"] = f"the gateway serves the test rows in the order of {clock}"
    if told.fold_file or clock is None:
        return
    # The published test rows are a few, and say nothing of how far the hidden ones reach.
    competition.validation, _ = splits.infer(
        replace(competition, overrides=replace(told, time=clock)), data.train, data.train
    )
    competition.columns.setdefault(clock, "number")
    if data.test[clock].min() <= data.train[clock].min():
        competition.warnings.append(f"The test rows' {clock} starts again, so its values are no use as a feature.")


def _with_terms(api: EvaluationApi, raw: Path) -> EvaluationApi:
    nodes = _gateway(api, raw)
    settings = {node.arg: node.value for node in nodes if isinstance(node, ast.keyword)}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Attribute):
            settings.setdefault(node.targets[0].attr, node.value)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("set_response_timeout_seconds"):
            api.seconds = _product(node.args[0]) if node.args else None
        elif isinstance(node, ast.FunctionDef) and node.name == "unpack_data_paths":
            # The defaults, on Kaggle, come in the order of the arguments.
            api.data_paths = [found[1] for text in _strings([*ast.walk(node)]) if (found := _MOUNTED.fullmatch(text))]
    api.data_paths = api.data_paths or [""]
    code = b"\n".join(path.read_bytes() for path in (raw / api.folder / PACKAGE).rglob("*.py")).decode(errors="replace")
    api.packages = [
        name for module, name in _DISTRIBUTIONS.items() if re.search(rf"(?m)^(import|from) {module}\b", code)
    ]
    value = getattr(settings.get("target_column_name"), "value", None)
    api.value_column = value if isinstance(value, str) else None
    api.wants_ids = not api.value_column and "row_id_column_name" not in settings
    return api


def _gateway(api: EvaluationApi, raw: Path) -> list[ast.AST]:
    return [node for path in sorted((raw / api.folder / PACKAGE).glob("*gateway.py")) for node in _nodes(path)]


def _nodes(path: Path) -> list[ast.AST]:
    with suppress(SyntaxError, ValueError):
        return list(ast.walk(ast.parse(path.read_bytes())))
    return []


def _strings(nodes: list[ast.AST]) -> list[str]:
    """In the order of the source."""
    constants = sorted(
        (one for one in nodes if isinstance(one, ast.Constant)), key=lambda one: (one.lineno, one.col_offset)
    )
    return [one.value for one in constants if isinstance(one.value, str)]


def _product(node: ast.expr) -> float | None:
    """The value of an expression such as `60 * 5`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        left, right = _product(node.left), _product(node.right)
        return left * right if left and right else None
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, int | float) else None
