"""Evidence of whether masks are transposed against their images."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

_MIN_IMAGES = 8


def gain_by_transposing(image: ndarray, mask: ndarray) -> float:
    """How much better a square mask's outline follows the image's edges when it is transposed. NaN if unknown."""
    edges, outline = (np.hypot(*np.gradient(one.astype(float))) for one in (image, mask))
    with np.errstate(all="ignore"):
        straight, turned = (np.corrcoef(edges.ravel(), one.ravel())[0, 1] for one in (outline, outline.T))
    return float(turned - straight)


def significant_sign(gains: Sequence[float], standard_errors: float) -> int:
    """The sign of the gains' mean, or 0 where it is within so many standard errors of 0."""
    known = np.array(gains)[~np.isnan(gains)]
    is_clear = len(known) >= _MIN_IMAGES and abs(known.mean()) * np.sqrt(len(known)) > standard_errors * known.std()
    return int(np.sign(known.mean())) if is_clear else 0
