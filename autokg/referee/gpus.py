"""Which GPUs there are, and which experiments want one."""

import ast
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

_LIBRARIES = {"torch", "tensorflow", "keras", "jax", "cupy", "cudf", "cuml", "timm", "transformers", "lightning",
              "sentence_transformers", "fastai", "pytorch_tabnet", "tabpfn", "cuda"}  # fmt: skip
_DEVICE = re.compile(r"(cuda|gpu)(:\d+|_hist)?", re.IGNORECASE)
_EMBEDDINGS, _BOOSTERS = {"ImageEmbeddings", "TextEmbeddings"}, {"CatBoost", "XGBoost"}
# From here the toolkit's boosters use a GPU.
_BOOSTER_CELLS = 1_000_000


def devices() -> list[str]:
    """As CUDA_VISIBLE_DEVICES spells them. Asking CUDA itself would spoil later forks."""
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA reads the list only as far as its first entry that is no device.
        names = takewhile(lambda name: name and not name.startswith("-"), map(str.strip, chosen.split(",")))
        return list(dict.fromkeys(name for name in names if name.isdecimal() or name.startswith(("GPU-", "MIG-"))))
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout
        return [word for word in listed.split() if word.isdecimal()]
    return []


def are_wanted(sources: Iterable[bytes], cells: int) -> bool:
    """Whether this code would use a GPU on a table of that size, going by the names in it."""
    names = {name for source in sources for name in _names(source)}
    return bool(names & (_LIBRARIES | _EMBEDDINGS | (_BOOSTERS if cells >= _BOOSTER_CELLS else set())))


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
