"""Builds a pretrained encoder from its folder, or again from a blueprint, which needs neither folder nor hub."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from numpy import ndarray

from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import one_line
from autokg.toolkit.registry import TIMM_RESNETS

# From timm's names for a ResNet's weights to those of transformers.
_RENAMED = (
    (r"^conv1", "embedder.embedder.convolution"),
    (r"^bn1", "embedder.embedder.normalization"),
    (r"^layer(\d)", lambda found: f"encoder.stages.{int(found[1]) - 1}.layers"),
    (r"\.conv(\d)", lambda found: f".layer.{int(found[1]) - 1}.convolution"),
    (r"\.bn(\d)", lambda found: f".layer.{int(found[1]) - 1}.normalization"),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
)


def blueprint(folder: Path) -> Json:
    """The model's settings, and those of its preprocessing."""
    config, preprocessing = settings(folder, "config.json"), settings(folder, "preprocessor_config.json")
    if not config:
        raise _unloadable(folder, "it has no config.json")
    if trained := config.get("pretrained_cfg"):
        preprocessing = {"image_mean": trained["mean"], "image_std": trained["std"]}
    return {"config": config, "preprocessing": preprocessing}


def settings(folder: Path, name: str) -> Any:
    with suppress(OSError, ValueError):
        return json.loads((folder / name).read_text(encoding="utf-8"))
    return {}


def built(config: Json, folder: Path | None) -> Any:
    """Without a folder, its weights are random. Dropout is off: it is slow, and a short schedule does not need it."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        if config.get("architecture") in TIMM_RESNETS:
            return _resnet(config["architecture"], folder)
        if "architecture" in config:
            import timm

            name = f"local-dir:{folder}" if folder else config["architecture"]
            return timm.create_model(name, pretrained=bool(folder), num_classes=0)
        return _transformer(config, folder)
    except ModuleNotFoundError as error:
        remedy = f'Add "{error.name}" to the dependencies in the experiment\'s header.'
        raise UserError(f"this model needs the package {error.name}.", remedy) from None
    except Exception as error:  # Each library, and each format of weights, has errors of its own.
        raise _unloadable(folder, one_line(str(error), 200)) from None


def stored(net: torch.nn.Module) -> dict[str, ndarray]:
    """Its weights, with the matrices in half precision. The network is rounded too, so both predict the same."""
    state = {name: one.half() if _is_matrix(one) else one for name, one in net.state_dict().items()}
    net.load_state_dict(state)
    return {name: one.cpu().numpy() for name, one in state.items()}


def restore(net: torch.nn.Module, weights: dict[str, ndarray]) -> None:
    net.load_state_dict({name: torch.tensor(one) for name, one in weights.items()})


def _is_matrix(values: torch.Tensor) -> bool:
    return values.ndim > 1 and values.is_floating_point() and bool(values.abs().max() < 6e4)


def _transformer(given: Json, folder: Path | None) -> Any:
    kept = {name: value for name, value in given.items() if name not in ("dtype", "torch_dtype")}
    config = transformers.AutoConfig.for_model(**kept)
    for name, value in config.to_dict().items():
        if isinstance(value, float) and re.search("dropout|layerdrop|^mask_time_prob$", name):
            setattr(config, name, 0.0)
    if folder is None:
        model = transformers.AutoModel.from_config(config)
    else:
        model, loaded = transformers.AutoModel.from_pretrained(folder, config=config, output_loading_info=True)
        if len(loaded["missing_keys"]) > max(2, len(model.state_dict()) // 4):
            raise ValueError(f"its weights lack {len(loaded['missing_keys'])} of the model's tensors")
    return (model.get_encoder() if config.is_encoder_decoder else model).float()


def _resnet(architecture: str, folder: Path | None) -> Any:
    """timm needs torchvision, which must match torch's build. Its plain ResNets are the same as those here."""
    depths, is_deep = TIMM_RESNETS[architecture], architecture not in ("resnet18", "resnet34")
    widths, kind = [(256 if is_deep else 64) << stage for stage in range(4)], "bottleneck" if is_deep else "basic"
    model = transformers.ResNetModel(transformers.ResNetConfig(depths=depths, hidden_sizes=widths, layer_type=kind))
    if folder:
        from safetensors.torch import load_file

        is_safe = (folder / "model.safetensors").exists()
        state = load_file(folder / "model.safetensors") if is_safe else torch.load(folder / "pytorch_model.bin", "cpu")
        for old, new in _RENAMED:
            state = {re.sub(old, new, name): one for name, one in state.items() if not name.startswith("fc.")}
        model.load_state_dict(state)
    return model


def _unloadable(folder: Path | None, reason: str) -> UserError:
    remedy = "Name an encoder on the hub, or pass a folder that holds one as `model`."
    return UserError(f"could not load {folder or 'the saved model'}: {reason.rstrip('.')}.", remedy)
