"""The toolkit's catalogue, from its docstrings. The source is parsed, not imported, which would take seconds."""

import ast
from functools import cache
from pathlib import Path

_TOOLKIT = Path(__file__).parent.parent / "toolkit"
# Modules that matter only where the task has a column of that type.
_NEEDS = {"text": {"text", "list"}, "images": {"file"}, "trend": {"date"}}


def relevant(column_types: set[str]) -> str:
    return "\n".join(line for module, line in _entries() if module not in _NEEDS or _NEEDS[module] & column_types)


@cache
def _entries() -> list[tuple[str, str]]:
    found = []
    for statement in ast.parse((_TOOLKIT / "__init__.py").read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            module = statement.module.rpartition(".")[2]
            body = ast.parse((_TOOLKIT / f"{module}.py").read_text(encoding="utf-8")).body
            defined = {node.name: node for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
            found += [(module, _line(defined[alias.name])) for alias in statement.names]
    return found


def _line(node: ast.ClassDef | ast.FunctionDef) -> str:
    makers = (item for item in node.body if isinstance(item, ast.FunctionDef) and item.name == "__init__")
    function = node if isinstance(node, ast.FunctionDef) else next(makers, None)
    for argument in ast.walk(function.args) if function else []:
        if isinstance(argument, ast.arg):
            argument.annotation = None
    signature = ast.unparse(function.args).removeprefix("self").removeprefix(", ") if function else ""
    first_paragraph = (ast.get_docstring(node) or "").split("\n\n")[0]
    return f"- `{node.name}({signature})`: {' '.join(first_paragraph.split())}"
