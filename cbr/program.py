"""Static analysis of an experiment and its modules. None of it is run."""

import ast
import json
import re
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

_SEED = re.compile(r"(?i)(?:\w+_)?seed|random_?state|default_rng")
_EVERYDAY_LIBRARIES = {"autokg", "numpy", "pandas", "scipy", "sklearn"}
# As a model hub spells one: owner/name.
_PRETRAINED = re.compile(r"[A-Za-z][\w-]+/(?=[\w.-]*[-\d])[\w-]+(?:\.\d[\w-]*)*")
_COLUMN_TYPES = {"number", "category", "code", "date", "text", "list", "file"}
# `table.shape` is never a column, even where there is one of that name.
_OF_ANY_TABLE = {"shape", "size", "values", "index", "columns", "name", "loc", "iloc", "T"}
_LONGEST_SETTING = 120
_UNKNOWN = object()


class Program:
    """An experiment's file, and those definitions of its modules that it can reach."""

    def __init__(self, source: str, modules: Mapping[str, str] | None = None) -> None:
        tree, imported = _parsed(source), [_parsed(text) for text in (modules or {}).values()]
        self.docstring = ast.get_docstring(tree) or ""
        self._own_modules = {path.partition("/")[0].removesuffix(".py") for path in modules or ()}
        self.nodes = _reachable(tree, imported)
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]
        self._docstrings = {id(node.value) for node in self.nodes if isinstance(node, ast.Expr)}
        self._constants = [
            node for node in self.nodes if isinstance(node, ast.Constant) and id(node) not in self._docstrings
        ]

    def facts(self) -> set[str]:
        """The set of calls, constants, arguments and operators. It ignores comments, layout and variable names."""
        facts = {f"call {last_name(call.func)}" for call in self.calls} | {repr(one.value) for one in self._constants}
        for node in self.nodes:
            if isinstance(node, ast.keyword):
                facts.add(f"{node.arg}={_constant(node.value)}")
            elif isinstance(node, ast.Dict):
                facts |= {f"{_constant(a)}:{_constant(b)}" for a, b in zip(node.keys, node.values, strict=True)}
            elif isinstance(node, ast.Attribute):
                facts.add(f"call {node.attr}")
            elif isinstance(node, ast.operator | ast.cmpop):
                facts.add(type(node).__name__)
        return facts

    def arguments(self) -> frozenset[tuple[str, int]]:
        """What each call is given, with how often. Seeds, printed text and the names of variables are left out."""
        variables = {node.id for node in self.nodes if isinstance(node, ast.Name) and type(node.ctx) is ast.Store}
        variables |= {node.arg for node in self.nodes if isinstance(node, ast.arg)}

        def spelled(node: ast.AST) -> str:
            if isinstance(node, ast.Name):
                return "_" if node.id in variables else node.id
            if isinstance(node, ast.Call):
                return f"{spelled(node.func)}()"
            if isinstance(node, ast.Dict):
                entries = ((_constant(key), value) for key, value in zip(node.keys, node.values, strict=True))
                return str(sorted(f"{key}:{spelled(one)}" for key, one in entries if not _SEED.fullmatch(key[1:-1])))
            own = _constant(node) or getattr(node, "attr", "") or type(node).__name__
            return f"{own}({','.join(map(spelled, ast.iter_child_nodes(node)))})"

        given: list[tuple[str, str, ast.AST]] = []
        for call in self.calls:
            if (callee := last_name(call.func)) != "print" and not _SEED.fullmatch(callee):
                given += [(callee, str(place), value) for place, value in enumerate(call.args)]
                given += [(callee, word.arg or "**", word.value) for word in call.keywords]
        # An argument is often given a name first, as in `params = {...}`.
        given += [("=", "", value) for name, value in self._assignments() if not _SEED.fullmatch(name)]
        with suppress(RecursionError):
            found = (f"{callee} {place} {spelled(one)}" for callee, place, one in given if not _SEED.fullmatch(place))
            return frozenset(Counter(found).items())
        return frozenset()

    def settings(self, call: ast.Call) -> dict[str, Any]:
        """A call's literal keyword arguments. The key `x` of a dictionary `params` is named `params.x`."""
        found: dict[str, Any] = {}
        positional = [("params", one) for one in call.args[:1] if self._entries(one)]
        for name, value in [*positional, *((word.arg, word.value) for word in call.keywords)]:
            prefix = f"{name}." if name else ""
            inner = {prefix + key: one for key, one in self._entries(value).items()} or {name or "": value}
            found |= {key: known for key, one in inner.items() if (known := _literal(self._value(one))) is not _UNKNOWN}
        return {key: value for key, value in found.items() if key and not _SEED.fullmatch(key.rpartition(".")[2])}

    def libraries(self) -> list[str]:
        """The packages that it imports beyond the everyday ones, and the pretrained models that it names."""
        names = [alias.name for node in self.nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module or "" for node in self.nodes if isinstance(node, ast.ImportFrom) and not node.level]
        packages = {name.partition(".")[0] for name in names}
        packages -= _EVERYDAY_LIBRARIES | self._own_modules | sys.stdlib_module_names
        return sorted(packages | {text for _, text in self._strings() if _PRETRAINED.fullmatch(text)})

    def definitions(self) -> list[str]:
        """The names of the functions and classes that it defines and calls."""
        defined = {node.name for node in self.nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        return sorted(defined & {last_name(call.func) for call in self.calls})

    def mentioned(self, columns: Collection[str], files: Collection[str]) -> list[str]:
        """Those of these columns and files that it names, as a string or as in `train.age`, and the files it opens."""
        # In `kind == "text"`, the word is a column's type, even where a column has that name.
        compared = {id(one) for node in self.nodes if isinstance(node, ast.Compare) for one in ast.walk(node)}
        compared -= {id(node.slice) for node in self.nodes if isinstance(node, ast.Subscript)}
        texts = {text for node, text in self._strings() if text not in _COLUMN_TYPES or id(node) not in compared}
        opened = set()
        for call in self.calls:
            first = getattr(self._value(call.args[0]), "value", None) if call.args else None
            if isinstance(first, str) and last_name(call.func) in ("query", "eval"):
                texts |= set(re.findall(r"\w+", first))
            elif isinstance(first, str) and ast.unparse(call.func) in ("task.table", "task.path"):
                opened.add(first)
        called = {id(call.func) for call in self.calls}
        imports = (node for node in self.nodes if isinstance(node, ast.Import | ast.ImportFrom))
        no_tables = {"task", "self", "dt", "str", "cat"} | {a.asname or a.name for node in imports for a in node.names}
        attributes = {
            node.attr
            for node in self.nodes
            if isinstance(node, ast.Attribute) and id(node) not in called and last_name(node.value) not in no_tables
        }
        paths = {part for text in texts for part in text.split("/")}
        return sorted((texts | attributes - _OF_ANY_TABLE) & set(columns) | paths & set(files) | opened)

    def _strings(self) -> Iterator[tuple[ast.AST, str]]:
        return ((node, node.value) for node in self._constants if isinstance(node.value, str))

    def _assignments(self) -> Iterator[tuple[str, ast.expr]]:
        for node in self.nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and (name := _defined(node)):
                yield name, node.value

    def _value(self, node: ast.expr) -> ast.expr:
        """What a variable stands for, if it is assigned only once."""
        if not isinstance(node, ast.Name):
            return node
        values = [value for name, value in self._assignments() if name == node.id]
        return values[0] if len(values) == 1 else node

    def _entries(self, node: ast.expr) -> dict[str, ast.expr]:
        node = self._value(node)
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}
        if isinstance(node, ast.Call) and last_name(node.func) == "dict":
            return {word.arg: word.value for word in node.keywords if word.arg}
        return {}


def last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _parsed(source: str) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return ast.parse(source.removeprefix("\ufeff"))
    return ast.Module(body=[], type_ignores=[])


def _reachable(tree: ast.Module, modules: list[ast.Module]) -> list[ast.AST]:
    """By name alone. A module that many experiments share holds much that this one never uses."""
    nodes: list[ast.AST] = []
    unused = [statement for module in modules for statement in module.body]
    used, reached = {""}, list[ast.AST]([tree])
    while reached:
        found = [node for statement in reached for node in ast.walk(statement)]
        nodes += found
        used |= {node.name if isinstance(node, ast.alias) else last_name(node) for node in found}
        reached = [statement for statement in unused if _defined(statement) in used]
        unused = [statement for statement in unused if _defined(statement) not in used]
    return nodes


def _defined(statement: ast.stmt) -> str:
    """The one name that a statement defines, if that is all it does."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign) and len(targets) == 1
    return targets[0].id if is_assignment and isinstance(targets[0], ast.Name) else ""


def _constant(node: ast.AST | None) -> str:
    with suppress(ValueError):
        return repr(node.value) if isinstance(node, ast.Constant) else ""
    return ""


def _literal(node: ast.expr) -> Any:
    """A short literal, as JSON would give it back."""
    with suppress(ValueError, TypeError, RecursionError, MemoryError):
        if len(text := json.dumps(ast.literal_eval(node), allow_nan=False)) <= _LONGEST_SETTING:
            return json.loads(text)
    return _UNKNOWN
