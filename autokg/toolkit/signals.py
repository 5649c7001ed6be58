"""Hand-crafted features of audio and array files, which need no neural network."""

import zipfile
from collections.abc import Callable
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import fft

from autokg.runtime.task import Task
from autokg.toolkit.parts import Transformer, path_of

Blocks = dict[str, Any]

_FITTED_FILES = 50
_LONGEST_SECONDS, _HIGHEST_HERTZ = 60, 16_000
_BANDS, _CEPSTRA, _STEPS = 32, 13, 10
# In decibels below a clip's loudest moment: what counts as silence, and where its spectrum is cut off.
_SILENCE, _FLOOR = 20, 50
_MOST_ARRAYS, _MOST_CHANNELS, _MOST_VALUES, _LONGEST_VECTOR = 4, 8, 4_000_000, 2048
_UNREADABLE = (OSError, ValueError, TypeError, RuntimeError, EOFError, zipfile.BadZipFile)


class AudioFeatures(Transformer):
    """Spectral features of the audio files (wav, flac, ogg, mp3) named in a DataFrame's first column: statistics of
    log-mel bands and MFCCs, and the MFCCs' course over the clip with its silent ends trimmed. Label-free.
    """

    task: Task

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        rates = [rate for path in _paths(x, self.task)[1][:_FITTED_FILES] if (rate := _sample_rate(path))]
        # All files get the same bands, whatever their own rate.
        self.top_ = min(float(np.median(rates or [2 * _HIGHEST_HERTZ])) / 2, _HIGHEST_HERTZ)
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        places, paths = _paths(x, self.task)
        return self.task.cache(_of_audio, paths, self.top_).iloc[places].set_axis(x.index)


class ArrayFeatures(Transformer):
    """Summaries of the npy or npz files named in a DataFrame's first column. The longest axis is taken for time: each
    channel gets moments, a coarse outline and band powers. A short vector also keeps its values. Label-free.
    """

    task: Task

    def fit_transform(self, x: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        self.names_ = list((table := self._described(x)).columns)
        return table

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return self._described(x).reindex(columns=self.names_)

    def _described(self, x: pd.DataFrame) -> pd.DataFrame:
        places, paths = _paths(x, self.task)
        return self.task.cache(_of_arrays, paths).iloc[places].set_axis(x.index)


def _paths(x: pd.DataFrame, task: Task) -> tuple[ndarray, list[str]]:
    """Every fold sees the same names in another order, so sorting them lets the folds share the work."""
    places, names = pd.factorize(x.iloc[:, 0].astype("str").fillna(""), sort=True)
    return places, [path_of(task, name) for name in names]


def _table(paths: list[str], describe: Callable[[str], Blocks]) -> pd.DataFrame:
    """A row for each path. What a file lacks is NaN, as all is of one that is missing or unreadable."""
    blocks: dict[str, dict[int, ndarray]] = {}
    for row, path in enumerate(paths):
        try:
            with np.errstate(all="ignore"):
                described = describe(path)
        except _UNREADABLE:
            continue
        for name, values in described.items():
            blocks.setdefault(name, {})[row] = np.ravel(values).astype("float32")
    if not blocks:
        raise ValueError(f"none of the {len(paths)} files can be read, such as {max(paths)}")
    made: dict[str, ndarray] = {}
    for name, rows in blocks.items():
        block = np.full((len(paths), max(map(len, rows.values()))), np.nan, "float32")
        for row, values in rows.items():
            block[row, : len(values)] = values
        made |= {f"{name} {at}": column for at, column in enumerate(np.where(np.isfinite(block), block, np.nan).T)}
    return pd.DataFrame(made)


def _sample_rate(path: str) -> int | None:
    import soundfile

    try:
        return soundfile.info(path).samplerate
    except _UNREADABLE:
        return None


def _of_audio(paths: list[str], top: float) -> pd.DataFrame:
    return _table(paths, lambda path: _sound(path, top))


def _sound(path: str, top: float) -> Blocks:
    import soundfile

    with soundfile.SoundFile(path) as file:
        rate, seconds = file.samplerate, file.frames / file.samplerate
        samples = file.read(_LONGEST_SECONDS * rate, "float32", always_2d=True).mean(axis=1)
    power = _mel_power(samples, rate, top)
    loudness = 10 * np.log10(power.sum(axis=1) + 1e-12)
    level, loudness = loudness.max(), loudness - loudness.max()
    bands = 10 * np.log10(power / max(power.max(), 1e-12) + 10 ** (-_FLOOR / 10))
    cepstra, is_loud = fft.dct(bands, norm="ortho")[:, :_CEPSTRA], loudness > -_SILENCE
    heard = slice(is_loud.argmax(), len(is_loud) - is_loud[::-1].argmax())
    change = np.diff(cepstra[heard], axis=0, prepend=cepstra[heard][:1])
    # Less its mean, a cepstrum no longer depends on the microphone, and less on the voice.
    course = _pooled(cepstra[heard].T, _STEPS) - cepstra[is_loud].mean(axis=0)[:, None]
    return {
        "size": [seconds, len(change) / 100, is_loud.mean(), level, loudness[heard].argmax() / len(change)],
        "band mean": bands[is_loud].mean(axis=0),
        "band spread": _pooled(bands[heard].std(axis=0), _BANDS // 2),
        "band peak": _pooled(bands.max(axis=0), _BANDS // 2),
        "cepstrum": [cepstra[is_loud].mean(axis=0), cepstra[heard].std(axis=0), change.std(axis=0)],
        "course": course,
        "loudness": _pooled(loudness[heard], _STEPS),
    }


def _mel_power(samples: ndarray, rate: int, top: float) -> ndarray:
    """A row for every 10 ms, and a column for each mel band up to `top` hertz."""
    width = max(128, round(0.03 * rate))
    padded = np.pad(samples - samples.mean() if len(samples) else samples, width // 2 + 1)
    frames = np.lib.stride_tricks.sliding_window_view(padded, width)[:: max(1, rate // 100)]
    size = fft.next_fast_len(2 * width, real=True)
    spectra = np.abs(fft.rfft(frames * np.hanning(width).astype("float32"), size)) ** 2 / width**2
    places = np.log1p(fft.rfftfreq(size, 1 / rate) / 700) / np.log1p(top / 700) * (_BANDS + 1)
    return spectra @ (1 - np.abs(places[:, None] - np.arange(1, _BANDS + 1))).clip(0).astype("float32")


def _of_arrays(paths: list[str]) -> pd.DataFrame:
    return _table(paths, _stored)


def _stored(path: str) -> Blocks:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, ndarray):
        return _summary(loaded)
    with loaded:
        arrays = {key: loaded[key] for key in sorted(loaded.files)[:_MOST_ARRAYS]}
    usable = {key: array for key, array in arrays.items() if array.dtype.kind in "biufc" and array.size}
    return {f"{key} {name}": block for key, array in usable.items() for name, block in _summary(array).items()}


def _summary(array: ndarray) -> Blocks:
    array = np.atleast_1d(np.squeeze(array))
    axis = array.ndim - 1 - int(np.argmax(array.shape[::-1]))
    rows = np.moveaxis(array, axis, -1)[..., : max(64, _MOST_VALUES * array.shape[axis] // max(1, array.size))]
    rows = np.array(np.abs(rows) if rows.dtype.kind == "c" else rows, float).reshape(-1, rows.shape[-1])
    is_known = np.isfinite(rows)
    made: Blocks = {"shape": [array.shape[axis], len(rows), is_known.mean()]}
    if array.size <= (_LONGEST_VECTOR if array.ndim == 1 else _LONGEST_VECTOR // 8):
        made["value"] = rows.copy()
    if rows.shape[1] < 4:
        return made
    rows[~is_known] = rows[is_known].mean() if is_known.any() else 0
    mean, spread = rows.mean(axis=1, keepdims=True), rows.std(axis=1, keepdims=True)
    scaled = (rows - mean) / np.where(spread > 0, spread, 1)
    power = np.abs(fft.rfft(scaled * np.hanning(rows.shape[1])))[:, 1:] ** 2 / rows.shape[1]
    # Narrower at the low end, where most signals differ.
    starts = (np.linspace(0, 1, 25)[:-1] ** 1.7 * power.shape[1]).astype(int)
    band_power = np.add.reduceat(power, starts, axis=1) / np.diff(starts, append=power.shape[1]).clip(1)
    moments = [(scaled**3).mean(axis=1), (scaled**4).mean(axis=1), np.diff(scaled).std(axis=1)]
    each = {
        # Logarithms keep the scale of tiny values, such as a strain of 1e-21.
        "level": np.column_stack([mean, np.log(spread + 1e-300), *np.quantile(rows, [0, 0.1, 0.5, 0.9, 1], axis=1)]),
        "form": np.column_stack([*moments, power.argmax(axis=1) / power.shape[1], np.log(power.max(axis=1) + 1e-9)]),
        "outline": np.hstack([_pooled(scaled, 8), _pooled(np.abs(scaled), 8)]),
        "band": np.log(band_power + 1e-9),
    }
    channels = min(len(rows), _MOST_CHANNELS)
    made |= {name: _pooled(block.T, channels).T for name, block in each.items()}
    if channels > 1:
        made |= {f"mean {name}": block.mean(axis=0) for name, block in each.items()}
        pairs = combinations(_pooled(scaled.T, channels).T, 2)
        made["correlation"] = [(one * other).mean() for one, other in pairs]
    return made


def _pooled(values: ndarray, count: int) -> ndarray:
    """The means of `count` equal parts of the last axis, however short that is."""
    length = values.shape[-1]
    if length < count:
        return values[..., np.arange(count) * length // count]
    starts = np.arange(count) * length // count
    return np.add.reduceat(values, starts, axis=-1) / np.diff(starts, append=length)
