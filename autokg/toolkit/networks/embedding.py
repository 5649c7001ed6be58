"""Frozen features: a pretrained encoder's output for some files or texts."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.toolkit import media
from autokg.toolkit.networks import devices, encoders, language, sound, vision

_PIXELS, _TEXTS, _SECONDS = 2**18, 32, 32
_GPU_BATCHES = 8


def of_images(folder: Path, _version: object, threads: int, paths: list[str], side: int) -> ndarray:
    net = _encoder(vision.ImageEncoder, folder, _version, threads)
    height, width = net.fixed_size or (side, side)
    images = media.images(paths, (width, height), threads)
    rows = _rows(net, net.embedded, images.batch, np.arange(len(paths)), _PIXELS // (height * width))
    return np.where(images.is_readable[:, None], rows, np.nan)


def of_sounds(folder: Path, _version: object, threads: int, paths: list[str], samples: int) -> ndarray:
    net, clips = _encoder(sound.AudioEncoder, folder, _version, threads, samples), media.clips(paths, samples, threads)
    rows = _rows(net, net.embedded, clips.batch, np.arange(len(paths)), _SECONDS * media.HERTZ // samples)
    return np.where(clips.is_readable[:, None], rows, np.nan)


def of_texts(folder: Path, _version: object, threads: int, texts: list[str], tokens: int, layers: int) -> ndarray:
    """As (texts, layers, features)."""
    modules = {one["type"].rpartition(".")[2]: one["path"] for one in encoders.settings(folder, "modules.json")}
    pooling = encoders.settings(folder / modules.get("Pooling", ""), "config.json")
    modes = {name for name, is_on in pooling.items() if name.startswith("pooling_mode_") and is_on}
    is_usual = modes < {"pooling_mode_cls_token", "pooling_mode_mean_tokens"}
    is_usual &= pooling.get("pooling_mode", "mean") in ("mean", "cls")
    if not is_usual or modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        return _through_sentence_transformers(folder, threads, texts, tokens)[:, None]
    net = _encoder(language.TextEncoder, folder, _version, threads)
    tokens = min(tokens, encoders.settings(folder, "sentence_bert_config.json").get("max_seq_length") or tokens)
    blueprint = encoders.blueprint(folder) | {"tokeniser": language.tokeniser(folder)}
    rows = [window.tokens for window in language.windows(blueprint, texts, tokens)]
    return _rows(
        net, lambda batch: net.embedded(batch, layers, pooling, "Normalize" in modules),
        lambda places: language.padded([rows[at] for at in places]), np.argsort([-row.size for row in rows]), _TEXTS,
    )  # fmt: skip


@lru_cache(maxsize=1)
def _encoder(kind: Any, folder: Path, _version: object, threads: int, *settings: int) -> Any:
    device = devices.chosen(threads)
    return kind(encoders.blueprint(folder), folder, *settings).to(device)


def _rows(net: Any, embed: Callable, batch: Callable[[ndarray], ndarray], order: ndarray, size: int) -> ndarray:
    device = devices.of(net)
    size = max(1, size) * (1 if device.type == "cpu" else _GPU_BATCHES)
    rows = dict(devices.inferred(lambda places: embed(*devices.tensors((batch(places),), device)), order, size))
    return np.stack([rows[at] for at in range(len(order))])


def _through_sentence_transformers(folder: Path, threads: int, texts: list[str], tokens: int) -> ndarray:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        remedy = 'Add "sentence-transformers" to the dependencies in the experiment\'s header.'
        raise UserError("this model has modules that only sentence-transformers can run.", remedy) from None
    encoder = SentenceTransformer(str(folder), device=devices.chosen(threads).type)
    if isinstance(most := getattr(encoder, "max_seq_length", None), int):
        encoder.max_seq_length = min(tokens, most)
    return encoder.encode(texts, show_progress_bar=False)
