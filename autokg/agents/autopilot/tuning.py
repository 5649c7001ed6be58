"""Bayesian tuning in which each trial is an experiment, so that even those that lose may join the blend."""

import zlib
from dataclasses import replace

from autokg.agents.autopilot.recipe import Move
from autokg.toolkit import search
from autokg.toolkit.registry import PARTS

_TRIALS_A_SETTING = 10
_GAIN = 0.55
# After this many trials, the next is expected to gain half as much as the first.
_HALF_LIFE = 4


def next_trial(leader: Move, number: int) -> Move | None:
    """A family's trial of that number, with its settings still to be suggested."""
    space = PARTS[leader.model].space if leader.model in PARTS else {}
    if number > _TRIALS_A_SETTING * len(space):
        return None
    gain = _GAIN * min(1, len(space) / 4) / (1 + (number - 1) / _HALF_LIFE)
    hypothesis = f"Other settings of {leader.name} may suit this data better."
    # Its parent's own trial does not make it dearer again.
    cost = leader.cost * (1.3 if leader.settings is None else 1)
    name = f"{leader.family}_{number}"
    return replace(leader, name=name, hypothesis=hypothesis, parent=leader.name, gain=gain, cost=cost, settings={})


def suggested(trial: Move, earlier: list[search.Trial]) -> Move:
    settings = search.suggest(PARTS[trial.model].space, earlier, zlib.crc32(trial.name.encode()))
    kept = {name: value for name, value in trial.arguments.items() if name != "params"}
    # A limit on the depth would hide what the number of leaves does.
    if params := {name: value for name, value in trial.arguments.get("params", {}).items() if name != "max_depth"}:
        kept["params"] = params
    return replace(trial, arguments=search.applied(kept, settings), settings=settings)
