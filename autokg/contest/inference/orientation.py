"""Finds a task file whose perfect masks are transposed, against its own `render` or against the images."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.contest import outlines
from autokg.contest.dataset import Dataset
from autokg.contest.forms import storage
from autokg.contest.user_code import CodeFailed

_MAX_IMAGES = 120
_STANDARD_ERRORS = 4
_REMEDY = 'Run lengths usually go down the columns first: use order="F" in both `perfect` and `render`.'


def check(data: Dataset, rows: ndarray, perfect: ndarray, is_best: Callable[[ndarray], bool]) -> None:
    """`perfect` is for these train `rows`. `is_best` says whether predictions beat both perfect and blank ones."""
    if not all(isinstance(mask, ndarray) and mask.ndim in (2, 3) for mask in perfect.flat):
        return
    masks = list(perfect.flat)
    with suppress(CodeFailed):
        if masks[0].ndim == 2 and is_best(storage.cells([mask.T for mask in masks])):
            raise UserError("the masks of `perfect` score better when they are transposed.", _REMEDY)
    for name in (name for name, kind in data.competition.columns.items() if kind == "file"):
        pairs = zip(data.train[name].iloc[rows], masks, strict=True)
        drawn = [(cell, mask) for cell, mask in pairs if isinstance(cell, str) and mask.min() != mask.max()]
        gains = [_gain(data.files.folder / cell, mask) for cell, mask in drawn[:_MAX_IMAGES]]
        if outlines.significant_sign(gains, _STANDARD_ERRORS) > 0:
            raise UserError(f"the masks of `perfect` fit the images of {name} better when transposed.", _REMEDY)


def _gain(path: Path, mask: ndarray) -> float:
    """Positive where the mask fits the image better when it is transposed. NaN if unknown."""
    from PIL import Image

    try:
        with Image.open(path) as opened:
            image = np.asarray(opened.convert("F"))
    except (OSError, ValueError):
        return np.nan
    flat = mask.astype(float) if mask.ndim == 2 else mask.astype(float).sum(axis=int(np.argmin(mask.shape)))
    if image.shape not in (flat.shape, flat.T.shape) or min(image.shape) < 2:
        return np.nan
    if flat.shape != flat.T.shape:
        return -1 if flat.shape == image.shape else 1
    return outlines.gain_by_transposing(image, flat)
