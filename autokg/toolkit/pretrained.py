"""Embeddings from timm and sentence-transformers. Their libraries and weights are downloaded on first use."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from PIL import Image, ImageOps

from autokg.base.errors import UserError
from autokg.base.text import one_line
from autokg.runtime import weights
from autokg.runtime.task import Task
from autokg.toolkit.parts import Transformer, path_of, require_package

Embed = Callable[[list[str]], ndarray]

# Embeddings are cached in chunks, so that an experiment that times out leaves its work to the next.
_CHUNK = 1024
_SMALLEST_SIDE, _LARGEST_SIDE = 64, 224
_PIXELS_A_BATCH = 2**18
_CHARACTERS_A_TOKEN = 20
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_ELSEWHERE = "or pass a folder that holds the model as `model`."


class _Embeddings(Transformer):
    """A subclass names the column types that it reads and the package that it needs, and loads the network."""

    task: Task
    model: str | Path
    _types: ClassVar[tuple[str, ...]]
    _package: ClassVar[str]

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        require_package(self, self._package)
        self.names_ = [name for name in x.columns if self.task.columns.get(name) in self._types]
        if not self.names_:
            kind = self._types[0]
            raise ValueError(
                f"{type(self).__name__} found no {kind} column. `autokg task --type COLUMN={kind}` makes one"
            )
        return self

    def _embedded(self, x: pd.DataFrame, setting: int) -> pd.DataFrame:
        folder = Path(self.model).expanduser()
        source = folder.resolve() if self.model and folder.is_dir() else str(self.model)
        network = cache(partial(self._network, source, setting))
        key = repr((type(self).__name__, _version(source), setting))
        blocks = []
        for name in self.names_:
            # Every fold sees the same cells in another order, so sorting them lets the folds share the work.
            places, cells = pd.factorize(self._cells(x[name]), sort=True)
            rows = self._stored(key, list(cells) or [""], network)
            blocks.append(pd.DataFrame(rows[places], index=x.index).add_prefix(f"{name}: embedding "))
        return pd.concat(blocks, axis=1)

    def _stored(self, key: str, cells: list[str], network: Callable[[], Embed]) -> ndarray:
        def embed(_key: str, part: list[str]) -> ndarray:
            return network()(part).astype("float32")

        def parts() -> list[ndarray]:
            return [self.task.cache(embed, key, cells[at : at + _CHUNK]) for at in range(0, len(cells), _CHUNK)]

        # One fold embeds all the chunks while the others wait here. Taking turns, each would load the network.
        self.task.cache(lambda *_: len(parts()), key, cells)
        return np.vstack(parts())

    def _network(self, source: Path | str, setting: int) -> Embed:
        if isinstance(source, str) and (source.count("/") != 1 or source.startswith(("/", ".", "~"))):
            raise UserError(f"the model {source!r} is neither a folder nor a hub name.", "A hub name is OWNER/NAME.")
        import torch

        torch.set_num_threads(self.task.threads)
        # Apple's GPU is left out: it cannot be used from a forked process, which a fold is.
        load = partial(self._load, source, setting, "cuda" if torch.cuda.is_available() else "cpu")
        if isinstance(source, str):
            # A model that was downloaded before needs no network.
            with suppress(Exception):
                return load(download=False)
            weights.require_hub(source)
        try:
            return load(download=isinstance(source, str))
        except Exception as error:  # Each library, and each format of weights, has errors of its own.
            raise UserError(
                f"{self._package} could not load {source}: {one_line(str(error), 200)}",
                f"Name a {self._package} model on the hub, {_ELSEWHERE}",
            ) from None

    def _cells(self, column: pd.Series) -> pd.Series:
        raise NotImplementedError

    def _load(self, source: Path | str, setting: int, device: str, *, download: bool) -> Embed:
        raise NotImplementedError


class ImageEmbeddings(_Embeddings):
    """Embeddings of each file column's images from a pretrained timm `model` (a hub name or a folder), at `side` pixels
    (default: from the images). Label-free, and cached if passed as `features`.

    A missing or unreadable file gives NaN.
    """

    _types, _package = ("file",), "timm"
    model: str | Path = "timm/resnet18.a1_in1k"
    side: int | None = None

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        super().fit(x)
        paths = sorted({path for name in self.names_ for path in self._cells(x[name])})
        self.side_ = self.side or _fitting_side(paths[:: len(paths) // 50 + 1])
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return self._embedded(x, self.side_)

    def _cells(self, column: pd.Series) -> pd.Series:
        return column.astype("str").fillna("").map(partial(path_of, self.task))

    def _load(self, source: Path | str, setting: int, device: str, *, download: bool) -> Embed:
        import timm
        import torch

        folder = source if isinstance(source, Path) else _timm_folder(source, download)
        net = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        net.eval().to(device, memory_format=torch.channels_last)
        trained = net.pretrained_cfg
        size: Any = tuple(trained["input_size"][:0:-1]) if trained.get("fixed_input_size") else (setting, setting)
        mean, spread = (torch.tensor(trained[name], device=device)[:, None, None] for name in ("mean", "std"))
        step = max(1, _PIXELS_A_BATCH // (size[0] * size[1])) * (1 if device == "cpu" else 8)

        def batch(paths: list[str]) -> ndarray:
            pixels, readable = zip(*(_opened(path, size) for path in paths), strict=True)
            images = torch.from_numpy(np.array(pixels)).to(device).permute(0, 3, 1, 2)
            with torch.inference_mode():
                rows = torch.cat(_pooled_stages(net, (images / 255 - mean) / spread), dim=1).cpu().numpy()
            return np.where(np.array(readable)[:, None], rows, np.nan)

        return lambda paths: np.vstack([batch(paths[at : at + step]) for at in range(0, len(paths), step)])


class TextEmbeddings(_Embeddings):
    """Embeddings of each text and list column's first `tokens` from a sentence-transformers `model` (a hub name or a
    folder). Label-free, and cached if passed as `features`.
    """

    _types, _package = ("text", "list"), "sentence-transformers"
    model: str | Path = "sentence-transformers/all-MiniLM-L6-v2"
    tokens: int = 128

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        return self._embedded(x, self.tokens)

    def _cells(self, column: pd.Series) -> pd.Series:
        return column.astype("str").fillna("").str[: _CHARACTERS_A_TOKEN * self.tokens]

    def _load(self, source: Path | str, setting: int, device: str, *, download: bool) -> Embed:
        # The tokeniser would take every core.
        os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(str(source), device=device, local_files_only=not download)
        with suppress(AttributeError):  # Static embeddings have no limit to set.
            encoder.max_seq_length = min(setting, encoder.max_seq_length or setting)
        return partial(encoder.encode, batch_size=32 if device == "cpu" else 256, show_progress_bar=False)


def _version(source: Path | str) -> object:
    """Changes when a folder's model is replaced, so that the old one's embeddings are not served."""
    if isinstance(source, str):
        return source
    return sorted((str(path), path.stat().st_mtime_ns) for path in source.rglob("*") if path.is_file())


def _timm_folder(name: str, download: bool) -> Path:
    """timm itself would ask the hub at every load."""
    from huggingface_hub import errors, hf_hub_download

    fetch = partial(hf_hub_download, name, local_files_only=not download)
    fetch("config.json")
    try:
        return Path(fetch("model.safetensors")).parent
    except errors.EntryNotFoundError:
        return Path(fetch("pytorch_model.bin")).parent


def _fitting_side(paths: list[str]) -> int:
    """The cost grows with the pixels. Tiny images are doubled, as a network's first layers shrink them fourfold."""
    sides = []
    for path in paths:
        with suppress(*_UNREADABLE), Image.open(path) as image:
            sides.append(np.sqrt(image.width * image.height))
    return int(np.clip(32 * round(2 * float(np.median(sides or [0])) / 32), _SMALLEST_SIDE, _LARGEST_SIDE))


def _opened(path: str, size: tuple[int, int]) -> tuple[ndarray, bool]:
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


def _pooled_stages(net: Any, images: Any) -> list[Any]:
    """Pooled features of every stage. The earlier ones hold textures, which transfer better than objects."""
    if not hasattr(net, "forward_intermediates"):
        return [net(images)]
    last, stages = net.forward_intermediates(images)
    *earlier, _ = {stage.shape[2:]: stage for stage in stages}.values()
    return [*(stage.mean(dim=(2, 3)) for stage in earlier), net.forward_head(last, pre_logits=True)]
