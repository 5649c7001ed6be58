"""What a brief says that an agent has to work with: the machine, the run's budget, other files and shared code."""

import ast
import math
import time
import warnings
from collections import defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path

from autokg.base import machine, usage
from autokg.base.config import Config, Experiment
from autokg.base.text import counted, decode, duration, listing, one_line, size
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition
from autokg.views import files, round_limit

_MOST_MODULES = _MOST_FILES = 12
# A folder may hold a million images.
_MOST_LISTED = 2000
# What the referee calls in an experiment, a probe or a task file.
_ENTRY_POINTS = {"fit_predict", "fit", "predict", "probe"}
_OF_A_TASK_FILE = {"prepare", "render"}


def hardware(limits: Experiment) -> str:
    """The cores, memory and GPUs that experiments may use."""
    memory = min(machine.memory() / 2**30, limits.memory_gb or math.inf)
    gpus = "; ".join(map(machine.describe_gpu, machine.gpus()))
    cores = counted(limits.cores or machine.cores(), "core")
    return f"{cores}, {memory:.3g} GB of memory, {f'GPU: {gpus}' if gpus else 'no GPU'}"


def budget(workspace: Workspace, settings: Config, number: int, deadline: float | None) -> str:
    """The time, rounds, money and tokens that are left, with what a round has taken."""
    progress, spent = workspace.progress(), usage.spend(workspace)
    limit = settings.round.max_rounds if progress.get("max_rounds") is None else progress["max_rounds"]
    left = [f"{duration(max(0, deadline - time.time()))}, when this call is ended too"] if deadline else []
    left.append(f"{counted(limit - number, 'round')} after this one" if limit > number else "no round after this one")
    if (most := progress.get("max_cost")) is not None:
        left.append(f"${max(0, most - spent.known_cost):.2f} of ${most:.2f} for agents' calls")
    if tokens := settings.rate_limiting.daily_token_budget:
        left.append(f"{max(0, tokens - spent.tokens_today):,} tokens today")
    last = [row["cost"] for row in usage.rows(workspace) if row["round"] == number - 1 and row["cost"]]
    pace = round_limit.round_seconds(progress["history"])
    taken = [*([duration(pace)] if pace else []), *([f"${sum(last):.2f}"] if last else [])]
    return "; ".join(left) + (f". A round has lately taken {' and '.join(taken)}" if taken else "")


def other_files(workspace: Workspace, competition: Competition) -> str:
    """What data/raw and data/external hold beside the task's own tables, with each table's header."""
    own = {workspace.raw / name for name in vars(competition.files).values() if name}
    lines = []
    for folder in (workspace.raw, workspace.external):
        groups = defaultdict(list)
        for path in sorted(islice(folder.glob("[!.]*"), _MOST_LISTED)):
            if path not in own and path.suffix != ".md":
                groups["/" if path.is_dir() else path.suffix.lower()].append(path)
        for suffix, paths in groups.items():
            if len(paths) > _MOST_FILES:
                lines.append(one_line(f"data/{folder.name}/*{suffix}, such as {listing(one.name for one in paths)}"))
            else:
                lines += [_file_line(workspace, path) for path in paths]
    return "\n".join(lines[: 2 * _MOST_FILES])


def modules(workspace: Workspace) -> str:
    """A line for each of the newest files in src/ that define something to import."""
    paths = sorted(workspace.src.rglob("*.py"), key=_changed, reverse=True)
    lines = (_module_line(workspace, path) for path in paths[: 20 * _MOST_MODULES])
    return "\n".join(sorted([*filter(None, lines)][:_MOST_MODULES]))


def _file_line(workspace: Workspace, path: Path) -> str:
    line = path.relative_to(workspace.root).as_posix() + "/" * path.is_dir()
    with suppress(OSError):
        if path.is_file():
            line += f" ({size(path.stat().st_size)})"
        if path.is_file() and path.suffix.lower() in (".csv", ".tsv"):
            with path.open("rb") as file:
                line += f": {decode(file.readline(1000))}"
    return one_line(line, 240)


def _changed(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0


def _module_line(workspace: Workspace, path: Path) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(files.read(path))
    except (SyntaxError, ValueError, RecursionError):
        return ""
    defined = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    shared = [
        f"{name}({ast.unparse(node.args)})" if isinstance(node, ast.FunctionDef) else name
        for name, node in defined.items()
        if name not in _ENTRY_POINTS and not name.startswith("_") and not _is_screened(node)
    ]
    if not shared or defined.keys() >= _OF_A_TASK_FILE:
        return ""
    about = one_line((ast.get_docstring(tree) or "").split("\n\n")[0], 160)
    return f"- `{path.relative_to(workspace.root).as_posix()}`: {one_line(listing(shared, 8), 300)}. {about}".rstrip()


def _is_screened(node: ast.FunctionDef | ast.ClassDef) -> bool:
    """Whether it yields the candidates of a feature screen."""
    return node.name == "features" and any(isinstance(one, ast.Yield) for one in ast.walk(node))
