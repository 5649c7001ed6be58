"""Moves that build on each family's best: extra features for the best booster, final refinements, and tuning."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from autokg.agents.autopilot.moves import BASELINE
from autokg.agents.autopilot.priors import PRIORS
from autokg.agents.autopilot.recipe import Move, TaskProfile
from autokg.toolkit import search
from autokg.toolkit.registry import PARTS

_SLOWER = 3
_TRIALS_A_SETTING = 10
_TRIAL_GAIN = 0.55
# After this many trials, the next is expected to gain half as much as the first.
_HALF_LIFE = 4


@dataclass
class Addition:
    name: str
    hypothesis: str
    # As a multiple of the leader's.
    cost: float = 1.5
    # For one that priors.json lacks.
    gain: float = 0.5
    features: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    # The tasks on which it can run, and those on which it runs without being requested.
    suits: Callable[[TaskProfile], bool] = lambda profile: True
    pays: Callable[[TaskProfile], bool] = lambda profile: True

    def to(self, leader: Move, profile: TaskProfile) -> Move:
        # The baseline will soon be beaten, so it gets these only on request.
        is_due = self.pays(profile) and leader.name != BASELINE.name
        gain = PRIORS.get(self.name, {}).get("gain", self.gain) if is_due else 0
        features, steps = (*leader.features, *self.features), (*self.steps, *leader.steps)
        return replace(
            leader, name=self.name, hypothesis=self.hypothesis, features=features, steps=steps, parent=leader.name,
            gain=gain, cost=self.cost * leader.cost, settings=None,
        )  # fmt: skip


ADDITIONS = (
    Addition("repeats", "Some test rows repeat train rows, whose labels may say more than any pattern does.",
             1.1, gain=3, features=("Repeats()",), pays=lambda s: s.repeats and not s.series),
    Addition("searched", "Of hundreds of combinations of the columns, a few may explain what the trees miss.",
             2.2, steps=("FeatureSearch(task)",), suits=lambda s: s.numbers + s.categories >= 2,
             pays=lambda s: s.rows >= 1000 and not s.series),
    Addition("ratios", "Ratios and differences of the strongest numbers are hard for trees to find alone.",
             1.8, steps=("Ratios()",), suits=lambda s: s.numbers >= 2),
    Addition("codes", "A number's exact value can say more than its size, and its target mean tells the trees.",
             features=("Codes()",), steps=("TargetEncoding(fewest=6, smoothing=20)",),
             suits=lambda s: s.numbers >= 1 and not s.forecast),
    Addition("groups", "How a row compares with the others of its group says more than its own values.",
             1.8, features=("GroupStatistics()",), suits=lambda s: s.categories >= 1),
    Addition("pairs", "Some categories matter only in combination.",
             1.8, features=("Pairs(most=5)",), steps=("TargetEncoding(smoothing=20)",),
             suits=lambda s: s.categories >= 2 and not s.mostly_categories),
    Addition("components", "Principal components let trees cut along the directions in which the rows spread.",
             features=("Components()",), suits=lambda s: s.numbers >= 2, pays=lambda s: s.numbers >= 4),
    Addition("selected", "With the least useful columns gone, the trees have less noise to fit.",
             1.0, steps=("Selected()",), pays=lambda s: s.numbers + s.categories >= 8 or s.images),
    Addition("cleaned", "Repeated columns, outliers and gaps may be misleading the trees.",
             1.1, features=("Pruned()", "Clipped()", "Imputed()")),
)  # fmt: skip


def final_refinements(leader: Move, profile: TaskProfile) -> Iterator[Move]:
    """The final refinements of a leader. Each is named after it, so that a new leader gets its own."""

    def refined(name: str, hypothesis: str, gain: float, cost: float, wrapper: str = "") -> Move:
        return replace(
            leader, name=f"{leader.name}_{name}", hypothesis=hypothesis, parent=leader.name, cost=cost * leader.cost,
            gain=0 if leader.name == BASELINE.name else gain, settings=None, is_final=True,
            wrappers=(*leader.wrappers, f"{wrapper}(task, model)") if wrapper else leader.wrappers,
        )  # fmt: skip

    if profile.opaque:
        return
    if leader.has("boosted"):
        rate = round(leader.arguments.get("learning_rate", 0.05) / _SLOWER, 3)
        slow = refined("slow", "A lower learning rate with more rounds usually scores a little better.", 0.4, 2.6)
        yield replace(slow, arguments=leader.arguments | {"learning_rate": rate})
    if leader.has("boosted") or leader.has("high_variance"):
        gain = 0.6 if leader.has("high_variance") else 0.1
        yield refined("seeds", "Averaging over seeds reduces the variance of one fit.", gain, 3, "Seeds")
    if not leader.wrappers:
        hypothesis = "Confident predictions for the unlabelled rows can serve as pseudo-labels."
        yield refined("pseudo_labels", hypothesis, 0.05 * profile.classes, 2.5, "PseudoLabels")
        hypothesis = "The test rows differ from the train rows, so those that resemble them should count for more."
        gain = 0.5 * (profile.shifted and not profile.series and leader.has("boosted"))
        yield refined("shift_weighted", hypothesis, gain, 2.3, "ShiftWeighted")
    if profile.classes:
        hypothesis = "Balanced class weights help the model to learn rare classes."
        yield refined("balanced", hypothesis, 1.0 * profile.macro_metric, 1.1, "Balanced")
        gain = 0.3 * (profile.needs_calibration and leader.has("miscalibrated"))
        yield refined("calibrated", "Its probabilities may be under- or overconfident.", gain, 1.4, "Calibrated")


def next_trial(leader: Move, number: int) -> Move | None:
    """A family's tuning trial, without its hyperparameters yet. Each is an experiment, so a loser can still blend."""
    space = PARTS[leader.model].space if leader.model in PARTS else {}
    if number > _TRIALS_A_SETTING * len(space):
        return None
    gain = _TRIAL_GAIN * min(1, len(space) / 4) / (1 + (number - 1) / _HALF_LIFE)
    hypothesis = f"Other hyperparameters of {leader.name} may suit this data better."
    # The cost does not compound from trial to trial.
    cost = leader.cost * (1.3 if leader.settings is None else 1)
    name = f"{leader.family}_{number}"
    return replace(leader, name=name, hypothesis=hypothesis, parent=leader.name, gain=gain, cost=cost, settings={})


def suggested(trial: Move, earlier: list[search.Trial]) -> Move:
    return with_settings(trial, search.suggest(PARTS[trial.model].space, earlier, zlib.crc32(trial.name.encode())))


def with_settings(trial: Move, settings: search.Settings) -> Move:
    kept = {name: value for name, value in trial.arguments.items() if name != "params"}
    # A limit on the depth would hide what the number of leaves does.
    if params := {name: value for name, value in trial.arguments.get("params", {}).items() if name != "max_depth"}:
        kept["params"] = params
    return replace(trial, arguments=search.applied(kept, settings), settings=settings)
