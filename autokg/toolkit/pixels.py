"""Label-free features for each cell of a grid over images. Every filter is a matrix product, over many images."""

from contextlib import suppress
from functools import cache

import numpy as np
from numpy import ndarray
from PIL import Image

Grid = tuple[int, int]
# A cell's texture is measured on up to this many pixels each way.
_MAX_POOL = 4
# Among the maps: those of the finest scale come first, and two of them are the strength and coherence of edges.
_FINE_MAPS, _EDGES = 5, [1, 4]
# The features that `summary` describes: the maps at the two finest scales.
_SUMMARISED = 24
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


def plan(paths: list[str], side: int) -> tuple[Grid, int, bool]:
    """For images like these: a grid of about side x side cells, a cell's side in pixels, and whether they are grey."""
    sizes, is_grey = [], True
    for path in paths:
        with suppress(*_UNREADABLE), Image.open(path) as image:
            sizes.append(image.size[::-1])
            is_grey &= not np.ptp(_opened(path, (16, 16), False), axis=0).any()
    if not sizes:
        raise ValueError("none of the first files opens as an image")
    size = np.median(sizes, axis=0)
    step = max(1.0, float(np.sqrt(size.prod())) / side)
    height, width = np.maximum(2, np.round(size / step)).astype(int).tolist()
    return (height, width), min(_MAX_POOL, round(step)), is_grey


def maps(paths: list[str], grid: Grid, pool: int, is_grey: bool) -> ndarray:
    """Brightness, contrast, edges, their orientation and coherence, and colour, as (images, maps, height, width)."""
    channels = np.stack([_opened(path, (grid[0] * pool, grid[1] * pool), is_grey) for path in paths], axis=1)
    grey = channels.mean(axis=0)
    found = [resized(grey, grid)]
    for scale in (0.0, 1.5):
        smooth = blurred(grey, scale) if scale else grey
        down, across = np.gradient(smooth, axis=(1, 2))
        band = smooth - blurred(grey, 1 + 2 * scale)
        dd, aa, da, energy = (blurred(resized(one, grid), 0.5) for one in (down**2, across**2, down * across, band**2))
        total = dd + aa + 1e-7
        found += [np.log(total), np.log((energy + 1e-7) / total), (dd - aa) / total, np.hypot(dd - aa, 2 * da) / total]
    found += [resized(band * band * band, grid) / (energy + 1e-7) ** 1.5, resized(down, grid) / np.sqrt(total)]
    if not is_grey:
        red, green, blue = resized(channels, grid)
        found += [red - green, (red + green) / 2 - blue]
    return np.stack(found, axis=1).astype("float16")


def features(maps: ndarray, numbers: ndarray) -> ndarray:
    """The maps at three scales and against the whole image, the place, and the image's own numbers. Features last."""
    maps = maps.astype("float32")
    count, _, height, width = maps.shape
    near, far = blurred(maps, 1.2), blurred(maps, max(2.0, np.sqrt(height * width) / 7))
    mean = maps.mean(axis=(2, 3), keepdims=True)
    place = np.indices((height, width), "float32")[None]
    blocks = [
        maps,
        near,
        far,
        near - mean,
        *_sides(near[:, _EDGES]),
        mean[:, :_FINE_MAPS],
        place,
        numbers[:, :, None, None],
    ]
    return _stacked(blocks, (count, height, width))


def context(chances: ndarray) -> ndarray:
    """A first prediction at several scales, on each side of a cell, and over the image. Features last."""
    one = chances[:, None]
    side = np.sqrt(one[0].size)
    near = blurred(one, 1.0)
    scales = [near, *(blurred(one, side / part) for part in (12, 6))]
    lines = [one.mean(axis=axis, keepdims=True) for axis in (2, 3, (2, 3))]
    peak = near.max(axis=(2, 3), keepdims=True)
    shifts = [np.gradient(scales[1], axis=axis) for axis in (2, 3)]
    blocks = [one, *scales, *lines, peak, near / (peak + 1e-6), near - scales[2], *shifts, *_sides(near)]
    return _stacked(blocks, chances.shape)


def summary(chances: ndarray, x: ndarray) -> ndarray:
    """A row for each image: the quantiles of a first prediction, and the spread of the features."""
    flat = np.sort(blurred(chances, 1.0).reshape(len(x), -1))
    quantiles = flat[:, (np.array([0, 0.1, 0.5, 0.75, 0.9, 0.97, 1]) * (flat.shape[1] - 1)).astype(int)]
    cells = x.reshape(len(x), -1, x.shape[-1])[:, :, :_SUMMARISED]
    weights = chances.reshape(len(x), 1, -1) ** 2 + 1e-9
    likeliest = (weights @ cells)[:, 0] / weights.sum(axis=2)
    spread = [statistic(cells, axis=1) for statistic in (np.mean, np.std, np.min, np.max)]
    return np.hstack([quantiles, flat.mean(axis=1, keepdims=True), *spread, likeliest - spread[0]])


def resized(planes: ndarray, shape: tuple[int, ...]) -> ndarray:
    """Of the last two axes: bilinear when growing, and by area when shrinking."""
    return _resampling(shape[0], planes.shape[-2]) @ planes @ _resampling(shape[1], planes.shape[-1]).T


def blurred(planes: ndarray, sigma: float) -> ndarray:
    return _gaussian(planes.shape[-2], sigma) @ planes @ _gaussian(planes.shape[-1], sigma).T


def _sides(planes: ndarray) -> list[ndarray]:
    """The mean of the cells above, below, left and right of each."""
    up, left = ((np.tri(size) / np.arange(1, size + 1)[:, None]).astype("float32") for size in planes.shape[-2:])
    return [up @ planes, up[::-1, ::-1].copy() @ planes, planes @ left.T, planes @ left[::-1, ::-1].T.copy()]


def _stacked(blocks: list[ndarray], shape: tuple[int, ...]) -> ndarray:
    whole = [np.broadcast_to(block, (shape[0], block.shape[1], *shape[1:])) for block in blocks]
    return np.moveaxis(np.concatenate(whole, axis=1, dtype="float32"), 1, -1)


@cache
def _resampling(new: int, old: int) -> ndarray:
    method = Image.Resampling.BILINEAR if new > old else Image.Resampling.BOX
    return np.asarray(Image.fromarray(np.eye(old, dtype="float32")).resize((old, new), method))


@cache
def _gaussian(size: int, sigma: float) -> ndarray:
    distances = np.subtract.outer(np.arange(size), np.arange(size)) / sigma
    # Cut off, since denormal numbers would slow every product.
    weights = np.where(abs(distances) < 4, np.exp(-0.5 * distances**2), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype("float32")


def _opened(path: str, shape: Grid, is_grey: bool) -> ndarray:
    """As (channels, height, width), from 0 to 1. An unreadable file is black."""
    channels = 1 if is_grey else 3
    try:
        with Image.open(path) as image:
            image.draft("RGB", shape[::-1])
            if image.mode.startswith(("I", "F")):
                deep = np.nan_to_num(np.asarray(image.convert("F").resize(shape[::-1], Image.Resampling.BILINEAR)))
                return np.stack([deep / max(abs(deep).max(), 1e-9)] * channels)
            small = image.convert("L" if is_grey else "RGB").resize(shape[::-1], Image.Resampling.BILINEAR)
            return np.moveaxis(np.atleast_3d(np.asarray(small, "float32")), -1, 0) / 255
    except _UNREADABLE:
        return np.zeros((channels, *shape), "float32")
