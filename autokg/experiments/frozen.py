"""What is frozen with an experiment, beside its own file: the modules that it imports, and its added tables."""

import ast
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path

from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.contest.external import added_tables
from autokg.experiments import import_graph
from autokg.experiments.folder import ExperimentFolder
from autokg.runtime.spec import SOURCE

_IMPORTERS = ("import_module", "__import__")


@dataclass
class Frozen:
    source: bytes
    # By their paths below modules/.
    modules: dict[str, bytes] = field(default_factory=dict)
    added_tables: list[Json] = field(default_factory=list)

    def write(self, folder: ExperimentFolder) -> None:
        folder.source.write_bytes(self.source)
        for name, content in self.modules.items():
            (folder.modules / name).parent.mkdir(parents=True, exist_ok=True)
            (folder.modules / name).write_bytes(content)


def gather(workspace: Workspace, path: Path, *, added_rows: bool = True) -> Frozen:
    """An experiment's own frozen file runs again as it did then, whatever has changed in src/ or been added since."""
    source, folder = path.read_bytes(), ExperimentFolder(path.resolve().parent)
    if path.name == SOURCE and folder.request.is_file():
        modules = {name: (folder.modules / name).read_bytes() for name in _below(folder.modules)}
        tables = folder.record().added_tables
    else:
        modules = _imported(source, [path.absolute().parent, workspace.src], workspace.src)
        tables = added_tables.listed(workspace) if added_rows else []
    return Frozen(source, modules, added_tables.fitting(workspace, tables if added_rows else []))


def _imported(source: bytes, roots: list[Path], src: Path) -> dict[str, bytes]:
    """Each file that the source imports from `roots`, directly or not. The first root that has a name gives it."""
    found: dict[str, bytes] = {}
    waiting = list(_wanted(source, SOURCE, roots, src))
    while waiting:
        parts = waiting.pop().split(".")
        if not all(part and "/" not in part for part in parts):
            continue
        # From the workspace, where people try their code, the folder src/ is a package too.
        root = next((root for root in roots if _holds(root, parts[0])), src.parent if parts[0] == src.name else None)
        names = [name for name in import_graph.files(parts, root) if name not in found] if root else []
        if root and names and not _is_installed(parts[0]):
            for name in names:
                found[name] = (root / name).read_bytes()
                waiting += _wanted(found[name], name, roots, src)
    return found


def _wanted(source: bytes, place: str, roots: list[Path], src: Path) -> Iterator[str]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        # The fold will say what is wrong with it.
        return
    yield from import_graph.named(nodes, place)
    package = place.rpartition("/")[0]
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            # A package's __all__ may name modules that it does not import itself.
            name = next(import_graph.named([node], place))
            for root in roots if name else []:
                yield from (f"{name}.{path.stem}" for path in (root / name.replace(".", "/")).glob("*.py"))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in _IMPORTERS:
            asked = node.args[0].value if node.args and isinstance(node.args[0], ast.Constant) else None
            if isinstance(asked, str) and not asked.startswith("."):
                yield asked
                continue
            # The name is only known when it runs: it may be any that the file spells, or any of its package or src/.
            spelled = (one.value for one in nodes if isinstance(one, ast.Constant) and isinstance(one.value, str))
            yield from (text for text in spelled if len(text) < 100 and text.replace(".", "").isidentifier())
            near = [f"{package}/{name}" for root in roots for name in _below(root / package)] if package else []
            yield from (name.removesuffix(".py").replace("/", ".") for name in near or _below(src))


def _below(folder: Path) -> list[str]:
    found = (path.relative_to(folder) for path in folder.rglob("*.py") if path.is_file())
    return sorted(path.as_posix() for path in found if not any(part.startswith(".") for part in path.parts))


def _holds(root: Path, name: str) -> bool:
    return (root / f"{name}.py").is_file() or any((root / name).glob("*.py")) or any((root / name).glob("*/*.py"))


def _is_installed(name: str) -> bool:
    """Such a module comes first on the fold's path, so that an experiment called catboost.py can import CatBoost."""
    if name in sys.stdlib_module_names or name == "autokg":
        return True
    spec = PathFinder.find_spec(name)
    return bool(spec and spec.has_location)
