"""Encoders of a few thousand random weights, and tasks that they learn in a hundred steps.

`python tests/tiny_networks.py` installs their packages, as a run would, in a home of its own inside the environment.
They stay off the path of all other tests.
"""

import importlib
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from made_up_layouts import FILLER, MOODS
from PIL import Image
from samples import write

from autokg.runtime import packages
from autokg.toolkit.registry import PARTS

HOME = Path(sys.prefix, "networks")
REQUIREMENTS = sorted({text for part in PARTS.values() for text in part.packages})
WORDS = ["sea", "ship", "wind", "fox", "wood", "oak"]
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}


def package_folder(find=packages.cached):
    with mock.patch.dict(os.environ, AUTOKG_HOME=str(HOME)):
        return find(REQUIREMENTS)


def saved(kind, folder, seed=0):
    import torch
    import transformers

    whisper = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 8}
    whisper |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "vocab_size": 4, "pad_token_id": 0}
    convolutions = {"conv_dim": [8, 8], "conv_stride": [8, 8], "conv_kernel": [16, 8], "num_conv_pos_embeddings": 16}
    settings = {
        "resnet": {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4, "layer_type": "basic"},
        "convnext": {"hidden_sizes": [8, 8, 16, 16], "depths": [1] * 4},
        "vit": _SIZES | {"image_size": 32, "patch_size": 16},
        "bert": _SIZES | {"vocab_size": 64},
        "whisper": whisper,
        "wav2vec2": _SIZES | convolutions,
    }[kind]
    torch.manual_seed(seed)
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **settings)).save_pretrained(folder)
    if kind == "bert":
        _tokeniser().save(str(folder / "tokenizer.json"))
    return folder


def put_in_cache(model, cache, name):
    """As if it had been downloaded under that name."""
    repository, commit = cache / f"models--{name.replace('/', '--')}", "a" * 40
    shutil.copytree(model, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)


def _tokeniser():
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    moods = " ".join(" ".join([mood, *some]) for mood, some in MOODS.items()).split()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS, *FILLER, *moods, *(f"word{at}" for at in range(5))]
    tokeniser = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "[UNK]"))
    tokeniser.pre_tokenizer = pre_tokenizers.Whitespace()
    tokeniser.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokeniser


def mixed(folder, rows=96):
    """The picture, the words, the sound and the number each give the label away."""
    import soundfile

    rng, y = np.random.RandomState(0), (np.arange(rows) % 3 > 0).astype(int)
    (folder / "files").mkdir(parents=True)
    for number, label in enumerate(y):
        stripes = np.tile(rng.randint(255, size=(1, 20, 3)), (20, 1, 1)).astype("uint8")
        Image.fromarray(stripes if label else stripes.transpose(1, 0, 2)).save(folder / f"files/p{number}.png")
        pitch = (1500 if label else 300) * rng.uniform(0.9, 1.1)
        soundfile.write(folder / f"files/s{number}.wav", np.sin(np.arange(2400) * pitch * 2 * np.pi / 8000) / 2, 8000)
    (folder / "files/p1.png").write_text("damaged")
    table = pd.DataFrame({"id": range(100, 100 + rows), "size": (y + 0.1 * rng.normal(size=rows)).round(3), "y": y})
    table["picture"], table["sound"] = ([form.format(n) for n in range(rows)] for form in ("p{}.png", "s{}.wav"))
    table["said"] = [" ".join(rng.choice(WORDS[:3] if label else WORDS[3:], rng.randint(7, 11))) for label in y]
    return write(folder, table, overview="AUC")


if __name__ == "__main__":
    # Compiling only what is imported takes a quarter of the time.
    os.environ["UV_COMPILE_BYTECODE"], sys.dont_write_bytecode = "0", False
    sys.path.append(str(package_folder(lambda requirements: packages.installed(requirements, print))))
    for name in ("torch._dynamo", *(f"transformers.models.{kind}.modeling_{kind}" for kind in ("bert", "whisper"))):
        importlib.import_module(name)
