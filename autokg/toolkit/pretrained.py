"""Frozen features of pretrained encoders. They are label-free, and computed once for all folds and experiments."""

import sys
from itertools import combinations
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.runtime import weights
from autokg.runtime.task import Task
from autokg.toolkit import media
from autokg.toolkit.parts import Transformer, require_package
from autokg.toolkit.tuned_text import CHARACTERS_A_TOKEN, text_columns

# Embeddings are cached in chunks, so that an experiment that times out leaves its work to the next.
_CHUNK = 1024
# On macOS, LightGBM and torch each bring an OpenMP, and two in one process crash it.
_RUNS_APART = sys.platform == "darwin"
_MOST_PAIRED = 3


class _Embeddings(Transformer):
    """A subclass finds its columns, and names the function of `networks.embedding` that takes their cells."""

    task: Task
    model: str | Path

    _kind: ClassVar[str]
    _function: ClassVar[str]

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        require_package(self, "torch", "transformers")
        self.names_ = [name for name in self._columns(x) if name in x]
        if not self.names_:
            kind = "text" if self._kind == "text" else "file"
            raise ValueError(
                f"{type(self).__name__} found no {self._kind} column. `autokg task --type COLUMN={kind}` makes one"
            )
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([_named(self._embedded(x[name]), x, f"{name}: embedding ") for name in self.names_], axis=1)

    def _columns(self, x: pd.DataFrame) -> list[str]:
        return media.columns(self.task, self._kind)

    def _cells(self, column: pd.Series) -> list[str]:
        return media.paths(column, self.task)

    def _settings(self) -> tuple[int, ...]:
        raise NotImplementedError

    def _embedded(self, column: pd.Series) -> ndarray:
        # Every fold sees the same cells in another order, so sorting them lets the folds share the work.
        places, distinct = pd.factorize(pd.Series(self._cells(column), dtype="str"), sort=True)
        folder, cells, task, settings = weights.find(self.model), list(distinct) or [""], self.task, self._settings()
        # So that a folder's new model is not served the old one's embeddings.
        version = tuple(sorted((str(path), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()))
        function, threads = self._function, task.threads

        def embed(_key: str, part: list[str]) -> ndarray:
            task.report(f"embedding {column.name}, {cells.index(part[0]):,} of {len(cells):,} done")
            if not _RUNS_APART:
                return _embed(function, folder, version, threads, part, *settings)
            from joblib.externals.loky import get_reusable_executor

            return get_reusable_executor(1).submit(_embed, function, folder, version, threads, part, *settings).result()

        def chunks() -> list[ndarray]:
            return [task.cache(embed, key, cells[at : at + _CHUNK]) for at in range(0, len(cells), _CHUNK)]

        key = repr((function, version, settings))
        # One fold embeds all the chunks while the others wait here. Taking turns, each would load the network.
        task.cache(lambda *_: len(chunks()), key, cells)
        return np.concatenate(chunks())[places]


class ImageEmbeddings(_Embeddings):
    """Features of each image column from several stages of a pretrained `model` (a hub name or a folder), at `side`
    pixels (default: from the images). Label-free, and cached.

    A missing or unreadable file gives NaN.
    """

    _kind, _function = "image", "of_images"
    model: str | Path = "timm/resnet18.a1_in1k"
    side: int | None = None

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        super().fit(x)
        paths = sorted({path for name in self.names_ for path in self._cells(x[name])})
        self.side_ = self.side or media.fitting_side(media.usual_size(paths)[0])
        return self

    def _settings(self) -> tuple[int, ...]:
        return (self.side_,)


class AudioEmbeddings(_Embeddings):
    """Features of each audio column from several layers of a pretrained `model` (Whisper's encoder, or a wav2vec 2.0),
    over the first 30 seconds at most. Label-free, and cached.
    """

    _kind, _function = "audio", "of_sounds"
    model: str | Path = "openai/whisper-tiny"

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        super().fit(x)
        self.samples_ = media.usual_samples(sorted({path for name in self.names_ for path in self._cells(x[name])}))
        return self

    def _settings(self) -> tuple[int, ...]:
        return (self.samples_,)


class TextEmbeddings(_Embeddings):
    """Embeddings of each text and list column's first `tokens` from a pretrained encoder `model` (a hub name or a
    folder), pooled from that many evenly spaced `layers`. Earlier layers know more of style. Label-free, and cached.
    """

    _kind, _function = "text", "of_texts"
    model: str | Path = "sentence-transformers/all-MiniLM-L6-v2"
    tokens: int = 128
    layers: int = 1

    def _columns(self, x: pd.DataFrame) -> list[str]:
        return [name for name in x.columns if self.task.columns.get(name) in ("text", "list")]

    def _cells(self, column: pd.Series) -> list[str]:
        return list(column.astype("str").fillna("").str[: CHARACTERS_A_TOKEN * self.tokens])

    def _settings(self) -> tuple[int, ...]:
        return self.tokens, self.layers


class PairEmbeddings(TextEmbeddings):
    """How alike each two text columns are to a pretrained encoder `model`: the cosine in each of its `layers` and,
    with `vectors`, the last layer's products and distances. Short phrases count as text. Label-free, and cached.
    """

    layers: int = 3
    vectors: bool = False

    def _columns(self, x: pd.DataFrame) -> list[str]:
        if len(names := text_columns(x, self.task)[-_MOST_PAIRED:]) == 1:
            raise ValueError(f"PairEmbeddings compares two text columns, and found only {names[0]}")
        return names

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        each = {name: self._embedded(x[name]) for name in self.names_}
        units = {name: one / (np.linalg.norm(one, axis=2, keepdims=True) + 1e-9) for name, one in each.items()}
        blocks = []
        for first, second in combinations(self.names_, 2):
            one, other = units[first], units[second]
            blocks.append(_named(np.einsum("rlf,rlf->rl", one, other), x, f"{first}, {second}: cosine "))
        if self.vectors:
            both = np.hstack([one[:, -1] * other[:, -1], np.abs(one[:, -1] - other[:, -1])])
            blocks.append(_named(both, x, f"{first}, {second}: embedding "))
        return pd.concat(blocks, axis=1)


def _embed(function: str, *arguments: Any) -> ndarray:
    from autokg.toolkit.networks import embedding

    return getattr(embedding, function)(*arguments).astype("float32")


def _named(values: ndarray, x: pd.DataFrame, prefix: str) -> pd.DataFrame:
    return pd.DataFrame(values.reshape(len(x), int(np.prod(values.shape[1:]))), index=x.index).add_prefix(prefix)
