"""The training loop that a tutorial would give, as the baseline for the fine-tuning parts. It uses none of them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy import ndarray
from PIL import Image

_MEAN, _SPREAD = np.array([0.485, 0.456, 0.406], "float32"), np.array([0.229, 0.224, 0.225], "float32")


class Images:
    rate = 1e-3

    def __init__(self, folder: Path, outputs: int, side: int) -> None:
        load = transformers.AutoModelForImageClassification.from_pretrained
        self.net, self._side = load(folder, num_labels=outputs, ignore_mismatched_sizes=True), side

    def batch(self, paths: list[Any]) -> dict[str, Any]:
        pixels = []
        for path in paths:
            image = np.asarray(Image.open(path).convert("RGB").resize((self._side, self._side)), "float32")
            is_flipped = np.random.rand() < 0.5
            pixels.append(((image[:, ::-1] if is_flipped else image) / 255 - _MEAN) / _SPREAD)
        return {"pixel_values": torch.from_numpy(np.array(pixels)).permute(0, 3, 1, 2).contiguous()}


class Texts:
    rate = 1e-4

    def __init__(self, folder: Path, outputs: int) -> None:
        self.net = transformers.AutoModelForSequenceClassification.from_pretrained(folder, num_labels=outputs)
        self._tokeniser = transformers.AutoTokenizer.from_pretrained(folder)

    def batch(self, texts: list[Any]) -> dict[str, Any]:
        return dict(self._tokeniser(texts, padding=True, truncation=True, max_length=256, return_tensors="pt"))


def train(model: Images | Texts, inputs: list[Any], labels: ndarray, most: int) -> None:
    """AdamW with warm-up and linear decay, over `most` examples."""
    optimiser, seen = torch.optim.AdamW(model.net.train().parameters()), 0
    while True:
        for places in np.array_split(np.random.permutation(len(inputs)), -(-len(inputs) // 32)):
            if (progress := seen / most) >= 1:
                return
            optimiser.param_groups[0]["lr"] = model.rate * min(10 * progress, (1 - progress) / 0.9)
            optimiser.zero_grad()
            model.net(**model.batch([inputs[at] for at in places]), labels=torch.tensor(labels[places])).loss.backward()
            optimiser.step()
            seen += len(places)
