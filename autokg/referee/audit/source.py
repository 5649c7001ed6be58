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
        nodes: list[ast.AST] = []
        for text in texts:
            with suppress(SyntaxError, ValueError):
                nodes += ast.walk(ast.parse(text))
        self.strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        self.dictionaries: list[dict[Any, Any]] = []
        for node in nodes:
            if isinstance(node, ast.Dict):
                with suppress(ValueError, TypeError, SyntaxError):
                    self.dictionaries.append(ast.literal_eval(node))
