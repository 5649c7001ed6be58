"""Reads images and sounds into arrays of one size, for networks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from math import gcd

import numpy as np
import pandas as pd
from numpy import ndarray
from PIL import Image, ImageOps

from autokg.base import machine
from autokg.runtime.task import Task
from autokg.toolkit.parts import path_of

HERTZ = 16_000
SMALLEST_SIDE, _LARGEST_SIDE = 64, 224
_LONGEST_SECONDS = 30
_PROBED_FILES = 50
# Of the machine's memory, for the decoded files of one fold.
_MEMORY_SHARE = 0.1
_UNREADABLE = (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError)
# A flip is safe if a linear classifier tells flipped images from the others no more often than this.
_CHANCE = 0.6


class Decoded:
    """Files that are decoded when they are first asked for, and kept as far as the memory allows."""

    def __init__(self, paths: list[str], decode: Callable[[str], tuple[ndarray, bool]], threads: int) -> None:
        self._paths, self._decode, self._pool = paths, decode, ThreadPoolExecutor(threads)
        self._kept: dict[int, ndarray] = {}
        self._room = _MEMORY_SHARE * machine.memory()
        # True also for those that have not been tried.
        self.is_readable = np.ones(len(paths), bool)

    def batch(self, places: ndarray) -> ndarray:
        new = [at for at in places if at not in self._kept]
        found = {}
        for at, (values, is_readable) in zip(
            new, self._pool.map(lambda at: self._decode(self._paths[at]), new), strict=True
        ):
            found[at], self.is_readable[at] = values, is_readable
            if self._room > 0:
                self._kept[at], self._room = values, self._room - values.nbytes
        return np.stack([found[at] if at in found else self._kept[at] for at in places])


def paths(cells: pd.Series, task: Task) -> list[str]:
    return [path_of(task, name) for name in cells.astype("str").fillna("")]


def columns(task: Task, kind: str) -> list[str]:
    """The file columns of a kind: image, audio or array."""
    return [name for name, one in task.columns.items() if one == "file" and task.media.get(name, "image") == kind]


def images(files: list[str], size: tuple[int, int], threads: int) -> Decoded:
    return Decoded(files, lambda path: opened(path, size), threads)


def clips(files: list[str], samples: int, threads: int) -> Decoded:
    return Decoded(files, lambda path: _heard(path, samples), threads)


def usual_size(files: list[str]) -> tuple[float, float]:
    """The median side of a square of the same area, and the median width over height."""
    sizes = []
    for path in files[:: len(files) // _PROBED_FILES + 1]:
        with suppress(*_UNREADABLE), Image.open(path) as image:
            sizes.append((np.sqrt(image.width * image.height), image.width / image.height))
    side, aspect = np.median(sizes or [(0, 1)], axis=0)
    return float(side), float(aspect)


def fitting_side(side: float) -> int:
    """The cost grows with the pixels. Tiny images are doubled, as a network's first layers shrink them fourfold."""
    return int(np.clip(32 * round(2 * side / 32), SMALLEST_SIDE, _LARGEST_SIDE))


def usual_samples(files: list[str]) -> int:
    """A length that holds nearly every clip, in fifths of a second."""
    import soundfile

    seconds = []
    for path in files[:: len(files) // (4 * _PROBED_FILES) + 1]:
        with suppress(*_UNREADABLE):
            seconds.append(soundfile.info(path).duration)
    return int(np.clip(np.ceil(5.5 * np.quantile(seconds or [1], 0.95)), 2, 5 * _LONGEST_SECONDS)) * HERTZ // 5


def opened(path: str, size: tuple[int, int]) -> tuple[ndarray, bool]:
    """An image of this width and height, and whether it could be read."""
    try:
        with Image.open(path) as file:
            file.draft("RGB", size)
            image = ImageOps.exif_transpose(file)
            if image.mode[0] in "IF":
                # Converting a scan of 16 bits would clip nearly all of it to white.
                depths = np.nan_to_num(np.asarray(image, "float32"))
                image = Image.fromarray((255 * (depths - depths.min()) / (np.ptp(depths) or 1)).astype("uint8"))
            return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC)), True
    except _UNREADABLE:
        return np.zeros((size[1], size[0], 3), "uint8"), False


def safe_flips(planes: ndarray, labels: ndarray) -> tuple[str, ...]:
    """The flips that leave each class's images as likely as before, so that they make sound augmentations.

    `planes` are small squares, as (images, channels, side, side), and `labels` have a column for each class, tag or
    value. Digits allow no flip, photos one, and cells all.
    """
    tried = {"horizontal": planes[..., ::-1], "vertical": planes[..., ::-1, :], "rotation": planes.swapaxes(2, 3)}
    own, half, found = _oriented(planes), np.arange(len(planes)) % 2 == 0, []
    for name, flipped in tried.items():
        change = own - _oriented(flipped)
        change /= np.sqrt((change**2).mean(axis=0)) + 1e-9
        rates = []
        # A class may lean one way and another class the other, or all of them alike.
        for y in (labels - labels.mean(axis=0), np.ones((len(planes), 1))):
            votes = [(change[side] * (y[side] @ (y[~side].T @ change[~side]))).sum(axis=1) for side in (half, ~half)]
            rates.append((1 + np.sign(np.concatenate(votes)).mean()) / 2)
        found += [name] * bool(max(rates) < _CHANCE)
    return tuple(name for name in found if name != "rotation" or len(found) == len(tried))


def _oriented(planes: ndarray) -> ndarray:
    """Brightness, and the strength, slant and sign of edges, in a coarse grid."""
    down, across = np.gradient(planes.astype("float32"), axis=(2, 3))
    maps = np.concatenate([planes, abs(down), abs(across), down * across, down * abs(down), across * abs(across)], 1)
    cell = planes.shape[-1] // 4
    return maps.reshape(*maps.shape[:2], 4, cell, 4, cell).mean(axis=(3, 5)).reshape(len(planes), -1)


def _heard(path: str, samples: int) -> tuple[ndarray, bool]:
    """The start of a long clip, or a short one in the middle of silence."""
    import soundfile
    from scipy.signal import resample_poly

    clip = np.zeros(samples, "float32")
    try:
        with soundfile.SoundFile(path) as file:
            rate = file.samplerate
            values = np.nan_to_num(file.read(samples * rate // HERTZ, "float32", always_2d=True).mean(axis=1))
        values = resample_poly(values, HERTZ // gcd(HERTZ, rate), rate // gcd(HERTZ, rate))[:samples]
        clip[(samples - len(values)) // 2 :][: len(values)] = 0.5 * values / (np.abs(values).max() + 1e-9)
    except _UNREADABLE:
        return clip, False
    return clip, True
