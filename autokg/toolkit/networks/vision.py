"""Image encoders, their augmentation, and a U-Net on top of one. Images come as bytes, with the channels last."""

import inspect
import math
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from autokg.base.statefile import Json
from autokg.toolkit.networks import encoders

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_ZOOM, _SHIFT, _TILT, _LIGHT = 0.2, 0.12, 0.2, 0.15
_DECODER_WIDTHS = (128, 64, 48, 24)
_TRANSFORMER_STAGES = 4
# The learning rate, the share of the layers that stay frozen, and the epochs that get most of the gain. Without batch
# normalisation, a large rate destroys what was pretrained.
_WITH_BATCH_NORM, _WITHOUT = (5e-4, 0.25, 14), (1e-4, 0.5, 8)


class ImageEncoder(nn.Module):
    def __init__(self, blueprint: Json, folder: Path | None, flips: tuple[str, ...] = ()) -> None:
        super().__init__()
        config = blueprint["config"]
        self.model, self.flips = encoders.built(config, folder), flips
        # How many flipped views a prediction averages.
        self.view_count = 1
        for name, usual in _IMAGENET.items():
            values = torch.tensor(blueprint["preprocessing"].get(name) or usual)
            self.register_buffer(name, values.reshape(-1, 1, 1), persistent=False)
        self._is_timm, self._patch = not hasattr(self.model, "config"), config.get("patch_size")
        fixed = config.get("pretrained_cfg", {})
        # The height and width of a model that takes no others.
        self.fixed_size = tuple(fixed["input_size"][1:]) if fixed.get("fixed_input_size") else None
        takes = inspect.signature(self.model.forward).parameters
        self._options = {name: True for name in ("interpolate_pos_encoding",) if name in takes}
        self._norms = [one for one in self.modules() if isinstance(one, nn.BatchNorm2d)]
        self.rate, self.frozen, self.enough_epochs = _WITH_BATCH_NORM if self._norms else _WITHOUT
        self.eval().to(memory_format=torch.channels_last)
        with torch.no_grad():
            stages, pooled = self.stages(torch.zeros(1, 3, 64, 64))
        self.widths, self.width = [stage.shape[1] for stage in stages], pooled.shape[1]

    def freeze(self, share: float | None) -> None:
        """The first layers transfer as they are, and need no backward pass. Parameters are listed from the input on."""
        parameters = [*self.model.parameters()]
        for one in parameters[: round(len(parameters) * (self.frozen if share is None else share))]:
            one.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self._norms:
            norm.train(mode and any(one.requires_grad for one in norm.parameters()))
        return self

    def forward(self, images: Tensor) -> Tensor:
        pixels = as_pixels(images)
        return self.stages(augmented(pixels, None, self.flips)[0] if self.training else pixels)[1]

    def views(self, images: Tensor) -> list[list[Tensor]]:
        return [[images.flip([axis - 1 for axis in axes])] for axes in self.flipped_axes()]

    def flipped_axes(self) -> list[list[int]]:
        """Those of each view, for a batch with its channels first."""
        across, down = ([axis] * (name in self.flips) for name, axis in (("horizontal", 3), ("vertical", 2)))
        return [[*axes] for axes in dict.fromkeys(map(tuple, ([], across, down, across + down)))][: self.view_count]

    def embedded(self, images: Tensor) -> Tensor:
        """Pooled features of every stage. The earlier ones hold textures, which transfer better than objects."""
        (*earlier, _), pooled = self.stages(as_pixels(images))
        return torch.cat([*(stage.mean(dim=(2, 3)) for stage in earlier), pooled], dim=1)

    def stages(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        """Feature maps from the finest to the last, and the pooled features that a head takes."""
        model, x = self.model, (pixels - self.image_mean) / self.image_std
        x = x.contiguous(memory_format=torch.channels_last)
        if self._is_timm:
            x = _resized(x, self.fixed_size or x.shape[2:])
            if not hasattr(model, "forward_intermediates"):
                return [x], model(x)
            last, maps = model.forward_intermediates(x)
            return [*{one.shape[2:]: one for one in maps}.values()], model.forward_head(last, pre_logits=True)
        if model.config.model_type == "resnet":
            # The model's own output leaves out the stem, which is the finest map.
            maps = [x := model.embedder.embedder(x)]
            x = model.embedder.pooler(x)
            maps += [x := stage(x) for stage in model.encoder.stages]
            return maps, x.mean(dim=(2, 3))
        if hasattr(model.config, "hidden_sizes") or not self._patch:
            maps = [*{one.shape[2:]: one for one in model(x, output_hidden_states=True).hidden_states}.values()]
            return maps, functional.layer_norm(maps[-1].mean(dim=(2, 3)), maps[-1].shape[1:2])
        grid = [max(1, round(side / self._patch)) for side in x.shape[2:]]
        output = model(_resized(x, [side * self._patch for side in grid]), output_hidden_states=True, **self._options)
        layers = [*output.hidden_states[1:-1], output.last_hidden_state]
        taken = layers[:: -max(1, len(layers) // _TRANSFORMER_STAGES)][::-1]
        maps = [one[:, -math.prod(grid) :].transpose(1, 2).unflatten(2, grid) for one in taken]
        return maps, torch.cat([layers[-1][:, 0], maps[-1].mean(dim=(2, 3))], dim=1)


class UNet(nn.Module):
    """Gives masks at half the images' resolution. A second head says whether a class is in the image at all."""

    def __init__(self, encoder: ImageEncoder, classes: int) -> None:
        super().__init__()
        self.encoder = encoder
        *skips, width = encoder.widths
        self.blocks = nn.ModuleList()
        for skip, own in zip(reversed(skips), _DECODER_WIDTHS, strict=False):
            self.blocks.append(nn.ModuleList([_block(width, own, 1), _block(skip, own, 1), _block(own, own, 3)]))
            width = own
        self.masks, self.presence = nn.Conv2d(width, classes, 3, padding=1), nn.Linear(encoder.width, classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        (*skips, x), pooled = self.encoder.stages(pixels)
        for skip, (narrowed, lateral, mixed) in zip(reversed(skips), self.blocks, strict=False):
            x = mixed(_resized(narrowed(x), skip.shape[2:]) + lateral(skip))
        return _resized(self.masks(x), [side // 2 for side in pixels.shape[2:]]).float(), self.presence(pooled).float()

    def losses(self, inputs: list[Tensor], labels: Tensor) -> Tensor:
        """Cross-entropy and soft Dice, which keeps small objects from being ignored."""
        pixels, truth = augmented(as_pixels(inputs[0]), labels / 255, self.encoder.flips)
        logits, presence = self(pixels)
        chances, is_present = logits.sigmoid(), (truth.amax(dim=(2, 3)) > 0.25).float()
        dice = (2 * (chances * truth).sum(dim=(2, 3)) + 1) / ((chances + truth).sum(dim=(2, 3)) + 1)
        cells = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(dim=(2, 3))
        wholes = functional.binary_cross_entropy_with_logits(presence, is_present, reduction="none")
        # Whether a mask is empty is for the second head to learn.
        return ((0.25 + 0.75 * is_present) * cells + is_present * (1 - dice) + 0.3 * wholes).mean(dim=1)

    def predict(self, inputs: list[Tensor]) -> Tensor:
        pixels = as_pixels(inputs[0])
        views = [(self(pixels.flip(axes)), axes) for axes in self.encoder.flipped_axes()]
        masks = torch.stack([logits.flip(axes).sigmoid() for (logits, _), axes in views]).mean(dim=0)
        presence = torch.stack([logits.sigmoid() for (_, logits), _ in views]).mean(dim=0)
        # A doubtful object is faded, but one that is more likely than not keeps its outline.
        return masks * (1.5 * presence).clamp(max=1)[:, :, None, None]


def as_pixels(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2) / 255


def augmented(pixels: Tensor, masks: Tensor | None, flips: tuple[str, ...]) -> tuple[Tensor, Tensor]:
    """A random flip, rotation, zoom, shift, brightness and contrast for each image, and the same move for its mask."""
    turn, zoom, across, down, right, lower, brightness, contrast = 2 * torch.rand(8, len(pixels)) - 1
    turn *= math.pi if "rotation" in flips else _TILT * (pixels.shape[2] == pixels.shape[3])
    across, down = (one.sign() if name in flips else 1 for one, name in ((across, "horizontal"), (down, "vertical")))
    cos, sin = ((_ZOOM * zoom - _ZOOM / 4).exp() * part for part in (turn.cos(), turn.sin()))
    rows = [cos * across, -sin * down, _SHIFT * right, sin * across, cos * down, _SHIFT * lower]
    matrices = torch.stack(rows, dim=1).reshape(-1, 2, 3).to(pixels.device)

    def moved(planes: Tensor) -> Tensor:
        with torch.autocast(planes.device.type, enabled=False):
            grid = functional.affine_grid(matrices, list(planes.shape), align_corners=False)
            return functional.grid_sample(planes, grid, padding_mode="reflection", align_corners=False)

    brightness, contrast = (1 + _LIGHT * one.to(pixels.device)[:, None, None, None] for one in (brightness, contrast))
    pixels, mean = moved(pixels), pixels.mean(dim=(1, 2, 3), keepdim=True)
    return (pixels - mean) * contrast + mean * brightness, pixels if masks is None else moved(masks)


def _block(before: int, after: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def _resized(planes: Tensor, size: list[int] | tuple[int, ...]) -> Tensor:
    return planes if [*planes.shape[2:]] == [*size] else functional.interpolate(planes, [*size], mode="bilinear")
