"""Moves that build on the leaders: one more kind of feature for the best trees, or a last polish for any model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from autokg.agents.autopilot.moves import BASELINE
from autokg.agents.autopilot.recipe import Move, Shape

_SLOWER = 3


@dataclass
class Addition:
    name: str
    hypothesis: str
    gain: float
    # As a multiple of the leader's.
    cost: float = 1.5
    features: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    # Where it can be made at all, and where it is worth making unasked.
    suits: Callable[[Shape], bool] = lambda shape: True
    pays: Callable[[Shape], bool] = lambda shape: True

    def to(self, leader: Move, shape: Shape) -> Move:
        # The baseline is about to be beaten, so it is no place to try these unasked.
        gain = self.gain if self.pays(shape) and leader.name != BASELINE.name else 0
        features, steps = (*leader.features, *self.features), (*self.steps, *leader.steps)
        return replace(
            leader, name=self.name, hypothesis=self.hypothesis, features=features, steps=steps, parent=leader.name,
            gain=gain, cost=self.cost * leader.cost, settings=None,
        )  # fmt: skip


ADDITIONS = (
    Addition("ratios", "Ratios and differences of the strongest numbers are hard for trees to find alone.",
             0.7, 1.8, steps=("Ratios()",), suits=lambda s: s.numbers >= 2),
    Addition("codes", "A number's exact value can say more than its size, and its target mean tells the trees.",
             0.9, features=("Codes()",), steps=("TargetEncoding(fewest=6, smoothing=20)",),
             suits=lambda s: s.numbers >= 1 and not s.forecast),
    Addition("groups", "How a row compares with the others of its group says more than its own values.",
             0.4, 1.8, features=("GroupStatistics()",), suits=lambda s: s.categories >= 1),
    Addition("pairs", "Some categories matter only in combination.",
             0.3, 1.8, features=("Pairs(most=5)",), steps=("TargetEncoding(smoothing=20)",),
             suits=lambda s: s.categories >= 2 and not s.mostly_categories),
    Addition("components", "Principal components let trees cut along the directions in which the rows spread.",
             0.25, features=("Components()",), suits=lambda s: s.numbers >= 2, pays=lambda s: s.numbers >= 4),
    Addition("selected", "With the least useful columns gone, the trees have less noise to fit.",
             0.25, 1.0, steps=("Selected()",), pays=lambda s: s.numbers + s.categories >= 8 or s.images),
    Addition("cleaned", "Repeated columns, outliers and gaps may be misleading the trees.",
             0.05, 1.1, features=("Pruned()", "Clipped()", "Imputed()")),
)  # fmt: skip


def additions(leader: Move, shape: Shape) -> Iterator[Move]:
    return (addition.to(leader, shape) for addition in ADDITIONS if addition.suits(shape))


def polishes(leader: Move, shape: Shape) -> Iterator[Move]:
    """Each is named after the leader, so that a new leader gets its own."""

    def wrapped(name: str, hypothesis: str, wrapper: str, gain: float, cost: float) -> Move:
        wrappers = (*leader.wrappers, f"{wrapper}(task, model)")
        return replace(polished(name, hypothesis, gain, cost), wrappers=wrappers)

    def polished(name: str, hypothesis: str, gain: float, cost: float) -> Move:
        return replace(
            leader, name=f"{leader.name}_{name}", hypothesis=hypothesis, parent=leader.name, cost=cost * leader.cost,
            gain=0 if leader.name == BASELINE.name else gain, settings=None, is_final=True,
        )  # fmt: skip

    if leader.has("boosted"):
        rate = round(leader.arguments.get("learning_rate", 0.05) / _SLOWER, 3)
        slow = polished("slow", "Smaller steps take longer, and end nearer the best that these trees can do.", 0.4, 2.6)
        yield replace(slow, arguments=leader.arguments | {"learning_rate": rate})
    if leader.has("boosted") or leader.has("high_variance"):
        gain = 0.6 if leader.has("high_variance") else 0.1
        yield wrapped("seeds", "The mean of several seeds has less of any one fit's luck.", "Seeds", gain, 3)
    if not leader.wrappers:
        hypothesis = "The surest predictions of the unlabelled rows can teach a second fit."
        yield wrapped("pseudo_labels", hypothesis, "PseudoLabels", 0.05 * shape.classes, 2.5)
    if shape.classes:
        hypothesis = "Rare classes are learnt better when each class counts the same."
        yield wrapped("balanced", hypothesis, "Balanced", 1.0 * shape.rare_classes_count, 1.1)
        gain = 0.3 * (shape.probabilities_count and leader.has("miscalibrated"))
        yield wrapped("calibrated", "Its probabilities may be too timid or too bold.", "Calibrated", gain, 1.4)
