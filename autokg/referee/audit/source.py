"""Static analysis of an experiment's frozen code: its string and dictionary literals."""

import ast
from contextlib import suppress
from typing import Any

from autokg.base.text import decode
from autokg.experiments.folder import ExperimentFolder


class Source:
    def __init__(self, folder: ExperimentFolder) -> None:
        texts = [decode(source) for source in folder.sources()]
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
        found = []
        for node in self._nodes:
            if isinstance(node, ast.Dict):
                with suppress(ValueError, TypeError, SyntaxError):
                    found.append(ast.literal_eval(node))
        return found
