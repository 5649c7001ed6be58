"""Tells whether another machine has read the same rows, in the same order and the same folds."""

import hashlib

from autokg.contest.dataset import Dataset
from autokg.contest.folds import Folds


def of(data: Dataset, folds: Folds) -> str:
    """It leaves out whatever may depend on the libraries' versions, or on how the files are packed."""
    digest = hashlib.sha256(folds.assignment.astype("<i2").tobytes())
    digest.update("\n".join(map(str, data.ids)).encode(errors="replace"))
    if data.form.is_numeric:
        digest.update(data.truth.astype("<f4").tobytes())
    return digest.hexdigest()[:16]
