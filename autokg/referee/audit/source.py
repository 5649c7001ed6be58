"""Static analysis of an experiment's frozen code: its literals."""

import ast
from contextlib import suppress
from typing import Any

from autokg.base.text import decode
from autokg.experiments.folder import ExperimentFolder

# A literal this long could hold labels: in elements, and in characters or bits.
_MANY, _LONG = 20, 100


class Source:
    def __init__(self, folder: ExperimentFolder) -> None:
        texts = [decode(source) for source in folder.sources()]
        self.text = "\n".join(texts)
        nodes: list[ast.AST] = []
        for text in texts:
            with suppress(SyntaxError, ValueError):
                nodes += ast.walk(ast.parse(text))
        self.strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        is_large = any(_is_large(node) for node in nodes if node not in docstrings)
        # Whether it has data of its own, or loads some that comes with a library.
        self.has_data = is_large or "datasets" in self.text
        self.dictionaries: list[dict[Any, Any]] = []
        for node in nodes:
            if isinstance(node, ast.Dict):
                with suppress(ValueError, TypeError, SyntaxError):
                    self.dictionaries.append(ast.literal_eval(node))


def _is_large(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        value = node.value
        return (
            len(value) if isinstance(value, str | bytes) else value.bit_length() if type(value) is int else 0
        ) > _LONG
    return len(getattr(node, "elts", None) or getattr(node, "keys", ())) >= _MANY
