"""Runs AutoGluon's MultiModalPredictor on train.parquet and test.parquet, and writes values.npy, all in this folder.

    PEER_PYTHON benchmarks/multimodal_peer.py image|text BACKBONE CLASSES SECONDS

The target is `y`, as class numbers unless CLASSES is 0. The time limit excludes prediction. networks.py runs this.
"""

import sys

import numpy as np
import pandas as pd
from autogluon.multimodal import MultiModalPredictor

kind, backbone, classes, seconds = *sys.argv[1:3], *map(int, sys.argv[3:])
train, test = pd.read_parquet("train.parquet"), pd.read_parquet("test.parquet")
name, column_type = ("timm_image", "image_path") if kind == "image" else ("hf_text", "text")
predictor = MultiModalPredictor("y", {0: "regression", 2: "binary"}.get(classes, "multiclass"), path="models")
predictor.fit(
    train, time_limit=seconds, column_types=dict.fromkeys(test.columns, column_type),
    hyperparameters={"model.names": [name], f"model.{name}.checkpoint_name": backbone},
)  # fmt: skip
np.save("values.npy", predictor.predict_proba(test)[list(range(classes))] if classes else predictor.predict(test))
