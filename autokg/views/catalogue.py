"""The toolkit's catalogue, from its docstrings. The source is parsed, not imported, which would take seconds."""

import ast
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path

from autokg.toolkit.registry import PARTS, Part

Definition = ast.ClassDef | ast.FunctionDef

_TOOLKIT = Path(__file__).parent.parent / "toolkit"


def relevant(column_types: set[str]) -> str:
    parts = (part for part in PARTS.values() if not part.column_types or column_types.intersection(part.column_types))
    return "\n".join(map(_line, parts))


def page() -> str:
    """The whole catalogue, under a heading for each module. `python -m autokg.views.catalogue` prints it."""
    sections = []
    for module, parts in groupby(PARTS.values(), key=lambda part: part.module):
        about = " ".join((ast.get_docstring(_parsed(module)) or "").split("\n\n")[0].split())
        sections.append("\n".join([f"### {module.capitalize()}", "", about, "", *map(_line, parts)]))
    return "\n\n".join(sections)


@cache
def _parsed(module: str) -> ast.Module:
    return ast.parse((_TOOLKIT / f"{module}.py").read_text(encoding="utf-8"))


def _defined(module: str, name: str) -> Definition:
    """A class or function of that module, or one that it imports from another of the toolkit's."""
    for node in _parsed(module).body:
        if isinstance(node, Definition) and node.name == name:
            return node
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("autokg.toolkit."):
            if any(alias.name == name for alias in node.names):
                return _defined((node.module or "").rpartition(".")[2], name)
    raise LookupError(name)


def _maker(module: str, node: Definition) -> ast.FunctionDef | None:
    """The function whose arguments a caller gives: a class's own __init__, or its base's."""
    if isinstance(node, ast.FunctionDef):
        return node
    for item in node.body:
        if isinstance(item, ast.FunctionDef) and item.name == "__init__":
            return item
    with suppress(LookupError):
        return _maker(module, _defined(module, ast.unparse(node.bases[0])))
    return None


def _line(part: Part) -> str:
    node = _defined(part.module, part.name)
    function = _maker(part.module, node)
    for argument in ast.walk(function.args) if function else []:
        if isinstance(argument, ast.arg):
            argument.annotation = None
    signature = ast.unparse(function.args).removeprefix("self").removeprefix(", ") if function else ""
    first_paragraph = (ast.get_docstring(node) or "").split("\n\n")[0]
    return f"- `{node.name}({signature})`: {' '.join(first_paragraph.split())}"


if __name__ == "__main__":
    print(page())
