"""How much of the target the words of a text column, or the items of a list column, explain."""

import re

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.contest.reading.columns import UNSPACED

# Characters stand in for words in a script without spaces.
_WORD = re.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])\w)+")
_MOST_CHARACTERS, _MOST_WORDS = 2000, 400_000
_MOST_TARGETS = 4
_FEW_PHRASES = 100
_PENALTIES = (1.0, 10.0)


def has_words(column: pd.Series, kind: str) -> bool:
    """Short phrases are typed as a category, though their words may tell more than each phrase as a whole."""
    if kind != "category":
        return kind in ("text", "list")
    distinct = column.head(2000).dropna().unique()
    return len(distinct) > _FEW_PHRASES and 2 * sum(" " in str(one) for one in distinct) > len(distinct)


def signal(column: pd.Series, target: ndarray) -> float:
    """The held-out R² of ridge regression on a bag of words. `target` has a column for each class or target."""
    from scipy import sparse
    from scipy.sparse.linalg import lsqr

    numbers: dict[str, int] = {}
    words, ends = list[int](), [0]
    order = np.random.RandomState(0).permutation(len(column))
    for cell in column.iloc[order]:
        text = cell[:_MOST_CHARACTERS].lower() if isinstance(cell, str) else ""
        items = map(str, cell) if isinstance(cell, list) else _WORD.findall(text)
        words += [numbers.setdefault(word, len(numbers)) for word in dict.fromkeys(items)]
        ends.append(len(words))
        if len(words) > _MOST_WORDS:
            break
    target = target[order[: len(ends) - 1]][:, np.argsort(-target.var(axis=0), kind="stable")[:_MOST_TARGETS]]
    cut = len(target) * 2 // 3
    if not numbers or not cut or not target.size:
        return 0.0
    lengths = np.diff(ends)
    bag = sparse.csr_matrix((np.repeat(np.maximum(lengths, 1) ** -0.5, lengths), words, ends))
    centred = target - target[:cut].mean(axis=0)
    errors = [
        sum(((one[cut:] - bag[cut:] @ lsqr(bag[:cut], one[:cut], penalty**0.5, iter_lim=30)[0]) ** 2).sum()
            for one in centred.T)
        for penalty in _PENALTIES
    ]  # fmt: skip
    total = (centred[cut:] ** 2).sum()
    return max(0.0, float(1 - min(errors) / total)) if total else 0.0
