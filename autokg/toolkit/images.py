"""Hand-crafted image features, which need no neural network."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from PIL import Image

from autokg.runtime.task import Task
from autokg.toolkit.parts import Transformer, path_of

_SIDE = 32
_DIRECTIONS = 8
_BATCH = 256
_QUANTILES = (np.array([0.02, 0.25, 0.5, 0.75, 0.98]) * _SIDE**2).astype(int)


class ImageFeatures(Transformer):
    """Colour, edge and texture statistics of the image files named in a DataFrame's first column. Label-free."""

    task: Task

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        # Every fold sees the same names in another order, so sorting them lets the folds share the work.
        places, names = pd.factorize(x.iloc[:, 0].astype("str").fillna(""), sort=True)
        described = self.task.cache(_described, [path_of(self.task, name) for name in names])
        return pd.DataFrame(described[places], index=x.index).add_prefix("image ")


def _described(paths: list[str]) -> ndarray:
    """A row of features for each path. A missing or unreadable file gives NaN."""
    batches = []
    for start in range(0, len(paths), _BATCH):
        pixels, sizes = zip(*(_opened(Path(path)) for path in paths[start : start + _BATCH]), strict=True)
        features = np.hstack([_statistics(np.array(pixels, "float32") / 255), sizes])
        features[np.isnan(sizes).any(axis=1)] = np.nan
        batches.append(features.astype("float32"))
    return np.vstack(batches)


def _opened(path: Path) -> tuple[ndarray, tuple[float, float]]:
    try:
        with Image.open(path) as image:
            size = image.size
            if image.mode[0] in "IF":
                return _deep(image), size
            image.draft("RGB", (2 * _SIDE, 2 * _SIDE))
            return np.asarray(_visible(image).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)), size
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return np.zeros((_SIDE, _SIDE, 3), "uint8"), (np.nan, np.nan)


def _visible(image: Image.Image) -> Image.Image:
    """A drawing in one colour may lie wholly in its transparency."""
    colours = image.convert("RGB")
    is_in_alpha = "A" in image.getbands() and len(colours.getcolors(1) or ()) == 1
    return image.getchannel("A").convert("RGB") if is_in_alpha and len(image.getcolors(1) or ()) != 1 else colours


def _deep(image: Image.Image) -> ndarray:
    """Grey of 16 or 32 bits, on the scale of 8 but not rounded. As RGB it would be all white or black."""
    depths = np.nan_to_num(np.asarray(image, "float32"), posinf=0, neginf=0)
    small = np.asarray(Image.fromarray(depths).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
    return np.dstack([small * (255 if image.mode == "F" else 1 / 257)] * 3)


def _statistics(images: ndarray) -> ndarray:
    red, green, blue = images.transpose(3, 0, 1, 2)
    grey = (red + green + blue) / 3
    blocks = [_pooled(grey, 8)]
    for plane in (grey, red - green, (red + green) / 2 - blue):
        flat = np.sort(plane.reshape(len(plane), -1))
        blocks += [flat[:, _QUANTILES], flat.std(axis=1)[:, None], _pooled(plane, 2)]
    for side in (_SIDE, _SIDE // 2):
        scaled = _pooled(grey, side).reshape(-1, side, side)
        down, across = (np.asarray(np.gradient(scaled, axis=axis)) for axis in (1, 2))
        strength = np.sqrt(down * down + across * across) + 1e-9
        sine, cosine = down / strength, across / strength
        total = strength.mean(axis=(1, 2))[:, None] + 1e-6
        for direction in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
            along = sine * float(np.sin(direction)) + cosine * float(np.cos(direction))
            edges = _pooled(strength * np.square(np.square(np.square(along))), 2) / total
            blocks += [edges.mean(axis=1, keepdims=True), edges]
        blocks.append(total)
    return np.hstack([*blocks, _patterns(grey)])


def _pooled(planes: ndarray, cells: int) -> ndarray:
    size = planes.shape[1] // cells
    means = np.eye(cells, dtype="float32").repeat(size, axis=1) / size
    return (means @ planes @ means.T).reshape(len(planes), -1)


def _patterns(grey: ndarray) -> ndarray:
    """Histograms of local binary patterns, over the straight and the diagonal neighbours."""
    centre, shares = grey[:, 1:-1, 1:-1], []
    for offsets in (((0, 1), (1, 0), (1, 2), (2, 1)), ((0, 0), (0, 2), (2, 0), (2, 2))):
        brighter = [grey[:, row : row + _SIDE - 2, column : column + _SIDE - 2] > centre for row, column in offsets]
        pattern = sum(flags.astype("uint8") << bit for bit, flags in enumerate(brighter))
        shares += [np.mean(pattern == number, axis=(1, 2)) for number in range(16)]
    return np.column_stack(shares)
