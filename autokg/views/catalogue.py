"""The toolkit's catalogue, from its docstrings. The source is parsed, not imported, which would take seconds."""

import ast
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path

Definition = ast.ClassDef | ast.FunctionDef

_TOOLKIT = Path(__file__).parent.parent / "toolkit"
# Modules and parts that matter only where the task has a column of that type.
_NEEDS = {
    "text": {"text", "list"}, "images": {"file"}, "trend": {"date"}, "ImageEmbeddings": {"file"},
    "TextEmbeddings": {"text"},
}  # fmt: skip


def relevant(column_types: set[str]) -> str:
    def matters(*names: str) -> bool:
        return all(_NEEDS[name] & column_types for name in names if name in _NEEDS)

    return "\n".join(line for module, name, line in _entries() if matters(module, name))


def page() -> str:
    """The whole catalogue, under a heading for each module. `python -m autokg.views.catalogue` prints it."""
    sections = []
    for module, entries in groupby(_entries(), key=lambda entry: entry[0]):
        about = " ".join((ast.get_docstring(_parsed(module)) or "").split("\n\n")[0].split())
        sections.append("\n".join([f"### {module.capitalize()}", "", about, "", *(line for _, _, line in entries)]))
    return "\n\n".join(sections)


@cache
def _entries() -> list[tuple[str, str, str]]:
    found = []
    for statement in _parsed("__init__").body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            module = statement.module.rpartition(".")[2]
            found += [(module, alias.name, _line(module, _defined(module, alias.name))) for alias in statement.names]
    return found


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


def _line(module: str, node: Definition) -> str:
    function = _maker(module, node)
    for argument in ast.walk(function.args) if function else []:
        if isinstance(argument, ast.arg):
            argument.annotation = None
    signature = ast.unparse(function.args).removeprefix("self").removeprefix(", ") if function else ""
    first_paragraph = (ast.get_docstring(node) or "").split("\n\n")[0]
    return f"- `{node.name}({signature})`: {' '.join(first_paragraph.split())}"


if __name__ == "__main__":
    print(page())
