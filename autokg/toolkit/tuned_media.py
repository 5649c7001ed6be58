"""Fine-tuning on images and sounds. Call `.fit(train)` in an experiment's `fit`, and `.predict(test)` in `predict`."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.toolkit import media, pixels
from autokg.toolkit.finetuning import Examples, FineTuned
from autokg.toolkit.targets import Targets

FLIPS = ("horizontal", "vertical", "rotation")
_PIXELS_AT_ONCE, _SECONDS_AT_ONCE = 2**20, 100
_PROBED_IMAGES, _THUMBNAIL = 600, 32
# Resolution gives way until there is time for the epochs that the encoder needs, or for this many examples.
_ENOUGH_EXAMPLES = 60_000
# The most time for predicting that test-time augmentation may lead to.
_PREDICTING_SHARE = 0.12
_MASKS_AT_ONCE = 256


class FineTunedImages(FineTuned):
    """Fine-tunes a pretrained image `model` (a hub name or a folder) for classes, tags or values: `.fit(train)`, then
    `.predict(test)`. It fits the schedule, and by default the resolution `side`, to the fold's time. Augmentation, at
    test time too, uses the `flips` ("horizontal", "vertical", "rotation") that the images are symmetric under.
    The first `frozen` share of the layers is not trained (default: a quarter of a ResNet, half of a transformer).
    """

    model: str | Path = "microsoft/resnet-18"
    side: int | None = None
    flips: tuple[str, ...] | None = None
    column: str | None = None
    frozen: float | None = None

    _usual: ClassVar[tuple[int, int, int]] = 150_000, 4, 30

    def _inspect(self, train: pd.DataFrame, folder: Path) -> None:
        self.column_ = _column(self, "image")
        if set(self.flips or ()) - set(FLIPS):
            raise ValueError(f"flips must be a tuple of some of {FLIPS}, and not {self.flips!r}")
        if not 0 <= (self.frozen or 0) <= 1:
            raise ValueError(f"frozen must be a share from 0 to 1, and not {self.frozen!r}")
        self._inspect_targets(train)
        probed = train.sample(min(len(train), _PROBED_IMAGES), random_state=0)
        paths = media.paths(probed[self.column_], self.task)
        self.native_, aspect = media.usual_size(paths)
        if not self.native_:
            raise ValueError(
                f"none of the images in {self.column_} can be read, such as {probed[self.column_].iloc[0]}"
            )
        # Photos come both ways up, and are squeezed. Only strips keep their shape.
        self.aspect_, self.side_ = 1.0 if 0.6 < aspect < 1.7 else aspect, self.side or self._largest_side()
        found = self.task.once("flips", lambda: self._safe_flips(probed, paths)) if self.flips is None else self.flips
        self.flips_ = tuple(name for name in found if name != "rotation" or self.aspect_ == 1)

    def _inspect_targets(self, train: pd.DataFrame) -> None:
        self.targets_ = Targets(train, self.task)

    def _largest_side(self) -> int:
        return media.fitting_side(self.native_)

    def _safe_flips(self, rows: pd.DataFrame, paths: list[str]) -> tuple[str, ...]:
        labels = self.targets_.labels(rows, self.task)
        columns = labels if labels.ndim == 2 else (labels[:, None] == np.unique(labels)).astype(float)
        return media.safe_flips(self._thumbnails(paths), columns)

    def _thumbnails(self, paths: list[str]) -> ndarray:
        images = media.images(paths, (_THUMBNAIL, _THUMBNAIL), self.task.threads)
        return images.batch(np.arange(len(paths))).mean(axis=3)[:, None]

    def _encoder(self, folder: Path | None) -> Any:
        from autokg.toolkit.networks import vision

        encoder = vision.ImageEncoder(self.blueprint_, folder, self.flips_)
        encoder.view_count = self._view_count
        encoder.freeze(self.frozen)
        return encoder

    def _network(self, folder: Path | None) -> Any:
        from autokg.toolkit.networks import heads

        return heads.RowNetwork(self._encoder(folder), self.targets_.kind, self.targets_.bias)

    def _fit_to_time(self, net: Any, train: pd.DataFrame) -> None:
        from autokg.toolkit.networks import training

        def find() -> tuple[int, int]:
            side, few = self.side_, train.head(16)
            self.side_ = least = self.side or min(side, max(media.SMALLEST_SIDE, 32 * round(min(self.native_ / 32, 4))))
            loss = self._loss(copy.deepcopy(net).train(), few, self._examples(few))
            # The examples that there is time for, times their pixels.
            work = self.task.seconds_left / training.seconds_an_example(loss, np.arange(len(few))) * least**2
            wanted = min(min(net.encoder.enough_epochs, self._epochs(len(train))) * len(train), _ENOUGH_EXAMPLES)
            side = int(np.clip(np.sqrt(work / wanted) // 32 * 32, least, side))
            views = _PREDICTING_SHARE * work / side**2 / (training.PREDICT_COST * max(1, len(self.task.real_test)))
            return side, 4 if views >= 4 else 2 if views >= 2 else 1

        self.side_, net.encoder.view_count = self.task.once("side and views", find, each=True)
        self._view_count = len(net.encoder.flipped_axes())
        width, height = self._size()
        flips = ", ".join(self.flips_) or "none"
        print(
            f"fold {self.task.fold}: {width} x {height} pixels; flips: {flips}; views: {self._view_count}", flush=True
        )

    def _size(self) -> tuple[int, int]:
        if self.aspect_ == 1:
            return self.side_, self.side_
        width, height = (32 * max(1, round(self.side_ * self.aspect_**power / 32)) for power in (0.5, -0.5))
        return width, height

    def _examples(self, rows: pd.DataFrame) -> Examples:
        images = media.images(media.paths(rows[self.column_], self.task), self._size(), self.task.threads)
        return Examples(np.arange(len(rows)), images.batch, max(2, _PIXELS_AT_ONCE // self.side_**2))


class FineTunedMasks(FineTunedImages):
    """A U-Net on a pretrained image `model`, for a task whose prediction is an image's mask of probabilities, as
    (height, width) or (classes, height, width): `.fit(train)`, then `.predict(test)`. It fits the schedule, and by
    default the resolution `side`, to the fold's time, and augments with the `flips` that suit the images.
    """

    batch: int = 16

    _usual: ClassVar[tuple[int, int, int]] = 150_000, 6, 50

    def _inspect_targets(self, train: pd.DataFrame) -> None:
        blank = self.task.blank(train.head(1))[0] if self.task.kind == "opaque" else 0
        if np.ndim(blank) not in (2, 3):
            raise ValueError("FineTunedMasks needs a task file whose `blank` gives a mask")
        self.classes_ = int(np.prod(np.shape(blank)[:-2]))

    def _largest_side(self) -> int:
        """Outlines need more pixels than classes do."""
        return int(np.clip(32 * round(2 * self.native_ / 32), media.SMALLEST_SIDE, 384))

    def _safe_flips(self, rows: pd.DataFrame, paths: list[str]) -> tuple[str, ...]:
        planes = np.concatenate([self._thumbnails(paths), self._masks(rows, (_THUMBNAIL, _THUMBNAIL))[:, :4]], axis=1)
        return media.safe_flips(planes, np.zeros((len(rows), 1)))

    def _network(self, folder: Path | None) -> Any:
        from autokg.toolkit.networks import vision

        return vision.UNet(self._encoder(folder), self.classes_)

    def _labels(self, train: pd.DataFrame, examples: Examples) -> Callable[[ndarray], ndarray]:
        width, height = self._size()
        return self._masks(train, (height // 2, width // 2)).__getitem__

    def _masks(self, rows: pd.DataFrame, shape: tuple[int, int]) -> ndarray:
        """In 255ths."""
        chunks = (rows.iloc[at : at + _MASKS_AT_ONCE] for at in range(0, len(rows), _MASKS_AT_ONCE))
        masks = (np.asarray(mask, "float32") for chunk in chunks for mask in self.task.perfect(chunk))
        resized = (pixels.resized(mask.reshape(-1, *mask.shape[-2:]), shape) for mask in masks)
        return np.stack([(255 * mask).round().clip(0, 255).astype("uint8") for mask in resized])

    def _predictions(self, test: pd.DataFrame, examples: Examples, outputs: Any) -> Any:
        shapes = [np.shape(blank) for blank in self.task.blank(test)]
        masks = (pixels.resized(output, shapes[at][-2:]).reshape(shapes[at]) for at, output in outputs)
        return [mask.clip(0, 1).astype("float16") for mask in masks]


class FineTunedAudio(FineTuned):
    """Fine-tunes a pretrained audio encoder `model` (Whisper's, or a wav2vec 2.0) on the first `seconds` of each clip,
    for classes, tags or values: `.fit(train)`, then `.predict(test)`. It fits the schedule to the fold's time, and
    augments the speed, shift, gain and noise.
    """

    model: str | Path = "openai/whisper-tiny"
    seconds: float | None = None
    column: str | None = None

    _usual: ClassVar[tuple[int, int, int]] = 30_000, 3, 12
    _view_count = 2

    def _inspect(self, train: pd.DataFrame, folder: Path) -> None:
        self.column_, self.targets_ = _column(self, "audio"), Targets(train, self.task)
        given = self.seconds and max(2, round(5 * self.seconds)) * media.HERTZ // 5
        self.samples_ = int(given or media.usual_samples(media.paths(train[self.column_], self.task)))

    def _network(self, folder: Path | None) -> Any:
        from autokg.toolkit.networks import heads, sound

        encoder = sound.AudioEncoder(self.blueprint_, folder, self.samples_)
        return heads.RowNetwork(encoder, self.targets_.kind, self.targets_.bias)

    def _examples(self, rows: pd.DataFrame) -> Examples:
        clips = media.clips(media.paths(rows[self.column_], self.task), self.samples_, self.task.threads)
        return Examples(np.arange(len(rows)), clips.batch, max(1, _SECONDS_AT_ONCE * media.HERTZ // self.samples_))


def _column(part: FineTunedImages | FineTunedAudio, kind: str) -> str:
    found = media.columns(part.task, kind)
    if not found or part.column not in (None, *found):
        raise ValueError(f"{type(part).__name__} needs a column of {kind} files, and the task has: {found or 'none'}")
    return part.column or found[0]
