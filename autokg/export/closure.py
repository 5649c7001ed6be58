"""The import closure of an export: the modules that it must bundle, and the third-party packages that it needs."""

import ast
import importlib.util
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from autokg.base.errors import UserError
from autokg.experiments.import_graph import files, named

INSTALLATION = Path(__file__).resolve().parents[2]

_CODING = re.compile(r"\A((?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+")
# This module writes exports, and would pull in half of autokg.
_LEFT_EMPTY = "autokg/export/__init__.py"
# An export runs its own code, on a machine that is made for that.
_LEFT_OUT = "autokg/sandbox/"


@dataclass
class Module:
    # Its path in the export, below a folder from which it can be imported.
    name: str
    text: str

    @classmethod
    def read(cls, path: Path, name: str) -> "Module":
        try:
            text = importlib.util.decode_source(path.read_bytes())
            # It will be written as UTF-8, whatever it declared.
            module = cls(name, _CODING.sub(r"\1utf-8", text))
            _ = module.tree
        except (OSError, SyntaxError, ValueError) as error:
            raise UserError(f"{path} cannot be exported ({error}).", "Restore or mend that file.") from None
        return module

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def names(self) -> set[str]:
        """Every variable, attribute and imported name that it mentions."""
        fields = {ast.Name: "id", ast.Attribute: "attr", ast.alias: "name"}
        return {getattr(node, fields[type(node)]) for node in ast.walk(self.tree) if type(node) in fields}

    @cached_property
    def strings(self) -> set[str]:
        constants = (node.value for node in ast.walk(self.tree) if isinstance(node, ast.Constant))
        return {value for value in constants if isinstance(value, str)}

    @property
    def defines(self) -> set[str]:
        kinds = (ast.FunctionDef, ast.ClassDef)
        return {node.name for node in self.tree.body if isinstance(node, kinds) and not node.name.startswith("_")}

    def imports(self) -> Iterator[str]:
        return named(ast.walk(self.tree), self.name)

    def top_imports(self) -> Iterator[str]:
        return named(self.tree.body, self.name)

    def imports_for(self, used: set[str]) -> Iterator[str]:
        """Its imports, except those inside public functions and classes that are not in `used`."""
        unused = self.defines - used
        kept = (node for node in self.tree.body if getattr(node, "name", None) not in unused)
        return named((inner for node in kept for inner in ast.walk(node)), self.name)


def reached(starts: list[str], root: Path, only: str | None = None) -> list[Module]:
    """The modules below `root` that importing these names would load. `only` keeps it to one package."""
    found: dict[str, Module] = {}
    waiting = list(starts)
    while waiting:
        parts = waiting.pop().split(".")
        if only and parts[0] != only:
            continue
        for name in files(parts, root):
            if name in found or name.startswith(_LEFT_OUT):
                continue
            found[name] = module = Module(name, "") if name == _LEFT_EMPTY else Module.read(root / name, name)
            waiting += module.imports()
            if name.endswith("/__init__.py") and "import_module" in module.names:
                # The package imports its modules dynamically.
                package = name.split("/")[:-1]
                waiting += (".".join([*package, path.stem]) for path in (root / name).parent.glob("*.py"))
    return [found[name] for name in sorted(found)]


def foreign(imports: list[str], bundled: list[Module]) -> set[str]:
    """The top-level names among these imports that neither Python nor the export provides."""
    own = {module.name.split("/")[0].removesuffix(".py") for module in bundled}
    return {name.partition(".")[0] for name in imports if name} - own - sys.stdlib_module_names
