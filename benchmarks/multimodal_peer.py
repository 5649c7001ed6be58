"""Runs AutoGluon's MultiModalPredictor on train.parquet and test.parquet, and writes values.npy, all in this folder.

    PEER_PYTHON benchmarks/multimodal_peer.py image|text CLASSES SECONDS

The target is `y`, as class numbers unless CLASSES is 0. The time limit excludes prediction. networks.py runs this.
The backbones, the resolution and the size of a pass are those that autopilot takes on two cores.
"""

import sys
from typing import Any

import numpy as np
import pandas as pd
import timm
from autogluon.multimodal import MultiModalPredictor

_SIDE = 126
_MODELS: dict[str, dict[str, Any]] = {
    "image": {"model.names": ["timm_image"], "model.timm_image.checkpoint_name": "small_dinov2"},
    "text": {
        "model.names": ["hf_text"],
        "model.hf_text.checkpoint_name": "sentence-transformers/all-MiniLM-L6-v2",
        # Its augmentation would download NLTK's data.
        "model.hf_text.text_trivial_aug_maxscale": 0,
    },
}


@timm.models.register_model
def small_dinov2(pretrained: bool = False, num_classes: int = 0, **_: Any) -> Any:
    """By its own name it takes 518 pixels, at 17 times the cost."""
    model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained, img_size=_SIDE, num_classes=num_classes)
    model.default_cfg["input_size"] = 3, _SIDE, _SIDE
    return model


def main() -> None:
    kind, classes, seconds = sys.argv[1], *map(int, sys.argv[2:])
    train, test = pd.read_parquet("train.parquet"), pd.read_parquet("test.parquet")
    predictor = MultiModalPredictor("y", {0: "regression", 2: "binary"}.get(classes, "multiclass"), path="models")
    types = dict.fromkeys(test.columns, "image_path" if kind == "image" else "text")
    settings = _MODELS[kind] | {"env.per_gpu_batch_size": 32}
    predictor.fit(train, time_limit=seconds, column_types=types, hyperparameters=settings)
    np.save("values.npy", predictor.predict_proba(test)[list(range(classes))] if classes else predictor.predict(test))


if __name__ == "__main__":
    main()
