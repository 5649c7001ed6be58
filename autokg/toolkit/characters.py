"""Character n-gram counts, hashed in numpy rather than sliced out one by one."""

from typing import Any

import numpy as np
from scipy import sparse

from autokg.toolkit.parts import Transformer

_LENGTHS = range(2, 6)
# With 2**_BITS buckets, few of the frequent n-grams collide.
_BITS = 23
_TEXTS_AT_ONCE = 500
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class CharacterRuns(Transformer):
    """A sparse count matrix of the character 2- to 5-grams that occur in at least `min_df` texts."""

    min_df: int
    max_features: int

    def fit_transform(self, texts: Any, y: Any = None) -> Any:
        counts = _counted(list(texts))
        having = np.bincount(counts.indices, minlength=1)
        common = np.flatnonzero(having >= self.min_df)
        self.kept_ = np.sort(common[np.argsort(-having[common], kind="stable")[: self.max_features]])
        if not len(self.kept_):
            raise ValueError("no two texts share a run of characters")
        return counts[:, self.kept_]

    def transform(self, texts: Any) -> Any:
        return _counted(list(texts))[:, self.kept_]


def _counted(texts: list[str]) -> Any:
    parts = [_counted_part(texts[at : at + _TEXTS_AT_ONCE]) for at in range(0, len(texts), _TEXTS_AT_ONCE)]
    return sparse.vstack(parts, format="csr")


def _counted_part(texts: list[str]) -> Any:
    padded = [f" {' '.join(text.split())} " for text in texts]
    points = np.frombuffer("".join(padded).encode("utf-32-le", "surrogatepass"), "<u4").astype("uint64")
    rows = np.repeat(np.arange(len(texts)), [len(text) for text in padded])
    hashes, cells = (points + np.uint64(1)) * _MIXER, []
    for length in _LENGTHS:
        hashes = (hashes[:-1] ^ (hashes[:-1] >> np.uint64(29))) + points[length - 1 :]
        hashes *= _MIXER
        starts = rows[: len(hashes)]
        within_a_text = starts == rows[length - 1 :]
        cells.append((starts << _BITS | (hashes >> np.uint64(64 - _BITS)).astype("int64"))[within_a_text])
    found, counts = np.unique(np.concatenate(cells), return_counts=True)
    ends = np.searchsorted(found >> _BITS, np.arange(len(texts) + 1))
    return sparse.csr_matrix((counts.astype(float), found & (2**_BITS - 1), ends), (len(texts), 2**_BITS))
