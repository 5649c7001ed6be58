"""Bayesian tuning in which each trial is an experiment, so that even those that lose may join the blend."""

import zlib
from dataclasses import replace

from autokg.agents.autopilot.recipe import Move
from autokg.base import search

# What is searched, by model. Names under `params` go to the booster's library.
SPACES: dict[str, search.Space] = {
    "Booster": {
        "params.num_leaves": (4, 128),
        "params.min_data_in_leaf": (3, 100),
        "params.feature_fraction": (0.12, 0.9),
        "params.lambda_l2": (0.3, 40.0),
        "params.max_bin": [63, 255, 1023],
        "params.extra_trees": [False, True],
    },
    "CatBoost": {
        "params.depth": (3, 8),
        "params.l2_leaf_reg": (1.0, 20.0),
        "params.random_strength": (0.3, 4.0),
        "params.rsm": (0.2, 1.0),
        "params.grow_policy": ["SymmetricTree", "Depthwise"],
    },
    "XGBoost": {
        "params.max_depth": (2, 10),
        "params.min_child_weight": (0.5, 30.0),
        "params.colsample_bytree": (0.15, 0.9),
        "params.lambda": (0.5, 40.0),
    },
    "NeuralNet": {
        "layers": [(256,), (512,), (128, 128), (256, 128, 64)],
        "dropout": (0.0, 0.3),
        "decay": (0.05, 3.0),
        "rate": (0.0006, 0.004),
    },
    "Forest": {"leaf": (1, 20), "share": (0.12, 0.9)},
    "Kernel": {"width": (0.5, 8.0), "strength": (0.3, 10.0), "landmarks": [400, 800]},
    "NaiveBayes": {"smoothing": (0.003, 0.3)},
    "Neighbours": {"k": (4, 100)},
}
_TRIALS_A_SETTING = 10
_GAIN = 0.55
# After this many trials, the next is expected to gain half as much as the first.
_HALF_LIFE = 4


def next_trial(leader: Move, number: int) -> Move | None:
    """A family's trial of that number, with its settings still to be suggested."""
    space = SPACES.get(leader.model, {})
    if number > _TRIALS_A_SETTING * len(space):
        return None
    gain = _GAIN * min(1, len(space) / 4) / (1 + (number - 1) / _HALF_LIFE)
    hypothesis = f"Other settings of {leader.name} may suit this data better."
    # Its parent's own trial does not make it dearer again.
    cost = leader.cost * (1.3 if leader.settings is None else 1)
    name = f"{leader.family}_{number}"
    return replace(leader, name=name, hypothesis=hypothesis, parent=leader.name, gain=gain, cost=cost, settings={})


def suggested(trial: Move, earlier: list[search.Trial]) -> Move:
    settings = search.suggest(SPACES[trial.model], earlier, zlib.crc32(trial.name.encode()))
    kept = {name: value for name, value in trial.arguments.items() if name != "params"}
    # A limit on the depth would hide what the number of leaves does.
    if params := {name: value for name, value in trial.arguments.get("params", {}).items() if name != "max_depth"}:
        kept["params"] = params
    return replace(trial, arguments=search.applied(kept, settings), settings=settings)
