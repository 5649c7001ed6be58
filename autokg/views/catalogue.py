"""The toolkit's catalogue, from its docstrings. The source is parsed, not imported, which would take seconds."""

import ast
import re
from functools import cache
from itertools import groupby
from pathlib import Path

from autokg.toolkit.registry import PARTS

Definition = ast.ClassDef | ast.FunctionDef

_TOOLKIT = Path(__file__).parent.parent / "toolkit"


def relevant(column_types: set[str], *, is_opaque: bool = False) -> str:
    parts = (part for part in PARTS.values() if not part.column_types or column_types.intersection(part.column_types))
    parts = (part for part in parts if is_opaque == ("opaque" in part.traits) or "any_target" in part.traits)
    return "\n".join(_line(part.name) for part in parts)


def outline(catalogue: str) -> str:
    """Each part's name and first sentence, for a reader who chooses parts and does not call them."""
    return re.sub(r"(?m)^- `(\w+)\(.*?\)`: (.*?\.)(?: [A-Z`].*)?$", r"- \1: \2", catalogue)


def page() -> str:
    """The whole catalogue, under a heading for each module. `python -m autokg.views.catalogue` prints it."""
    sections = []
    for module, parts in groupby(PARTS.values(), key=lambda part: part.module):
        title, lines = f"### {module.capitalize().replace('_', ' ')}", [_line(part.name) for part in parts]
        sections.append("\n".join([title, "", _summary(_parsed(module)), "", *lines]))
    return "\n\n".join(sections)


@cache
def _parsed(module: str) -> ast.Module:
    return ast.parse((_TOOLKIT / f"{module}.py").read_text(encoding="utf-8"))


@cache
def _definitions(module: str) -> dict[str, Definition]:
    return {node.name: node for node in _parsed(module).body if isinstance(node, Definition)}


def _defined(module: str, name: str) -> Definition | None:
    """A class or function of that module or, as a base class may be, of another in the toolkit."""
    modules = (module, "parts", "early_stopping", "finetuning", *(part.module for part in PARTS.values()))
    return next((found[name] for found in map(_definitions, modules) if name in found), None)


def _defaults(module: str, node: Definition | None) -> dict[str, ast.expr | None]:
    """Each argument's default. A class's arguments are its annotated fields, after those that it inherits."""
    if isinstance(node, ast.FunctionDef):
        names = [argument.arg for argument in node.args.args]
        return dict.fromkeys(names) | dict(zip(reversed(names), reversed(node.args.defaults), strict=False))
    if node is None or not node.bases:
        return {}
    fields = (item for item in node.body if isinstance(item, ast.AnnAssign))
    own = {ast.unparse(one.target): one.value for one in fields if "ClassVar" not in ast.unparse(one.annotation)}
    return _defaults(module, _defined(module, ast.unparse(node.bases[0]))) | own


@cache
def _line(name: str) -> str:
    part = PARTS[name]
    node = _defined(part.module, part.name)
    defaults = _defaults(part.module, node).items()
    signature = ", ".join(f"{name}={ast.unparse(value)}" if value else name for name, value in defaults)
    return f"- `{part.name}({signature})`: {_summary(node)}"


def _summary(node: Definition | ast.Module | None) -> str:
    return " ".join(((node and ast.get_docstring(node)) or "").split("\n\n")[0].split())


if __name__ == "__main__":
    print(page())
