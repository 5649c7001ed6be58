"""What can be told of an experiment from its frozen code alone."""

import ast
from contextlib import suppress
from pathlib import Path
from typing import Any

from autokg.base.text import decode
from autokg.experiments import frozen, seal


class Source:
    def __init__(self, folder: Path) -> None:
        texts = [decode(path.read_bytes()) for path in (folder / seal.SOURCE, *(folder / frozen.MODULES).rglob("*.py"))]
        self.text = "\n".join(texts)
        self._nodes: list[ast.AST] = []
        for text in texts:
            with suppress(SyntaxError, ValueError):
                self._nodes += ast.walk(ast.parse(text))

    @property
    def strings(self) -> set[str]:
        return {node.value for node in self._nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}

    @property
    def dictionaries(self) -> list[dict[Any, Any]]:
        """Those that are written out in full."""
        found = []
        for node in self._nodes:
            if isinstance(node, ast.Dict):
                with suppress(ValueError, TypeError, SyntaxError):
                    found.append(ast.literal_eval(node))
        return found
