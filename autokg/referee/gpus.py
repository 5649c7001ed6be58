"""Infers from an experiment's source whether it needs a GPU."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from autokg.experiments.folder import ExperimentFolder
from autokg.experiments.record import Record
from autokg.toolkit.registry import PARTS

# A rough figure for how much faster a network is on a GPU than on a few cores.
SPEED_UP = 20

_LIBRARIES = {"torch", "tensorflow", "keras", "jax", "cupy", "cudf", "cuml", "timm", "transformers", "lightning",
              "sentence_transformers", "fastai", "pytorch_tabnet", "tabpfn", "cuda"}  # fmt: skip
_DEVICE = re.compile(r"(cuda|gpu)(:\d+|_hist)?", re.IGNORECASE)


def is_wanted(request: Record, folder: ExperimentFolder, cells: int) -> bool:
    return are_wanted(folder.sources(), cells) if request.gpu is None else request.gpu


def are_wanted(sources: Iterable[bytes], cells: int) -> bool:
    """Whether this code would use a GPU on a table of that size, going by the names in it."""
    names = {name for source in sources for name in _names(source)}
    return bool(names & (_LIBRARIES | {name for name, part in PARTS.items() if cells >= part.gpu_cells}))


def _names(source: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.alias(name=name) | ast.ImportFrom(module=str(name)):
                    yield name.partition(".")[0]
                case ast.Attribute(attr=name):
                    yield name
                case ast.Constant(value=str(text)) if _DEVICE.fullmatch(text):
                    yield "cuda"
