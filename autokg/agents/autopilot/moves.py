"""Autopilot's moves: what each tries, where it applies, and how it can be varied. The likelier gains come first."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from autokg.contest.competition import Competition


class Shape:
    """What decides which moves suit a task."""

    def __init__(self, competition: Competition) -> None:
        types = list(competition.columns.values())
        self.rows = competition.train_rows
        self.numbers = types.count("number")
        self.categories = types.count("category") + types.count("code")
        self.dates = "date" in types
        self.text = "text" in types or "list" in types
        self.mostly_text = "text" in types and len(types) - types.count("text") <= 3
        self.mostly_categories = self.categories >= 3 and self.categories > 2 * self.numbers and not self.dates
        self.regression = competition.kind == "regression"
        self.ordinal = competition.metric == "qwk"
        self.forecast = self.regression and self.dates and competition.validation.scheme == "time"
        self.table = not self.mostly_text


@dataclass
class Move:
    name: str
    hypothesis: str
    # The toolkit's estimator, and its arguments after `task`.
    model: str
    arguments: dict[str, Any] = field(default_factory=dict)
    # Label-free steps, and the steps that see labels or belong with the model.
    features: tuple[str, ...] = ("TableFeatures(task)",)
    steps: tuple[str, ...] = ()
    # A model that goes first, and whose residuals `model` learns.
    base: str | None = None
    parent: str | None = None
    suits: Callable[[Shape], bool] = lambda shape: shape.table
    # Its time, where the baseline's is 1.
    cost: float = 1.0


_ENRICHED = ("TableFeatures(task, parts=True)", "Counts()", "RowTotals()")
_SCALED = ("TableFeatures(task, parts=True)", "RowTotals()", "Scaled(fewest_rows=10)")
_SEASONAL = ("TableFeatures(task)", "Seasons()")
_PAIRED = ("TableFeatures(task, parts=True)", "Pairs()", "Counts()")
_LINEAR = "make_pipeline(tk.Scaled(), tk.Linear(task))"
_MANY_VALUES = ("TargetEncoding(fewest=30)",)

BASELINE = Move(
    "booster", "Boosted trees on the columns as they come set the bar for everything else.",
    "Booster", {"learning_rate": 0.12}, suits=lambda shape: True,
)  # fmt: skip

# Made for one shape of task, which is better evidence than other competitions are. They go first, whatever the memory
# says.
TAILORED = (
    Move("words_bayes", "Which words occur says more than any summary of the text.",
         "NaiveBayes", features=('Tfidf(task, "words")',), suits=lambda s: s.text and not s.regression, cost=0.5),
    Move("words_linear", "A linear model weighs words and their pairs against each other, as counting cannot.",
         "Linear", features=('Tfidf(task, "words")',), suits=lambda s: s.text, cost=2),
    Move("characters_bayes", "Runs of characters catch spelling, endings and style that whole words miss.",
         "NaiveBayes", features=('Tfidf(task, "characters")',), suits=lambda s: s.mostly_text and not s.regression),
    Move("characters_linear", "A linear model on runs of characters errs on other rows than one on words.",
         "Linear", features=('Tfidf(task, "characters")',), suits=lambda s: s.mostly_text, cost=4),
    Move("seasons_linear", "The test rows lie in the future, where a trend and seasons carry on and trees cannot.",
         "Linear", features=(*_SEASONAL, "Scaled()"), suits=lambda s: s.forecast, cost=0.3),
    Move("seasons_booster", "Trees can learn the special days that a linear trend and seasons leave over.",
         "Booster", features=_SEASONAL, base=_LINEAR, parent="seasons_linear",
         suits=lambda s: s.regression and s.dates, cost=2),
    Move("pairs_booster", "Categories matter in combination, and their target means hand that to the trees.",
         "Booster", {"params": {"feature_fraction": 0.25}}, _PAIRED, ("TargetEncoding()",), parent="booster",
         suits=lambda s: s.mostly_categories, cost=4),
    Move("pairs_linear", "With one weight for each pair of values, a linear model can learn rare combinations.",
         "Linear", features=("TableFeatures(task)", "Pairs()", "Scaled()"),
         suits=lambda s: s.mostly_categories, cost=2.5),
)  # fmt: skip

MOVES = (
    BASELINE,
    *TAILORED,
    Move("booster_enriched", "Parts of strings, counts and row totals hold signal, and slower learning finds more.",
         "Booster", {"learning_rate": 0.05}, _ENRICHED, _MANY_VALUES, parent="booster", cost=2),
    Move("booster_shallow", "Shallow trees suit a target that is mostly a sum of single effects.",
         "Booster", {"learning_rate": 0.08, "params": {"max_depth": 3, "feature_fraction": 0.3}}, _ENRICHED,
         _MANY_VALUES, parent="booster_enriched", cost=1.5),
    Move("neural_net", "A neural net learns smooth interactions that trees can only approach in steps.",
         "NeuralNet", features=_SCALED, cost=1.5),
    Move("linear", "A linear model on smooth curves of each column errs on other rows than trees do.",
         "Linear", features=(*_SCALED[:-1], "Scaled(knots=5, fewest_rows=3)"), cost=0.7),
    Move("extra_trees", "Averaged random trees overfit less than boosted ones where the labels are noisy.",
         "Forest", features=_ENRICHED, steps=("TargetEncoding()",), cost=2),
    Move("booster_random", "Random split points smooth the trees' steps, and decorrelate them from the rest.",
         "Booster", {"learning_rate": 0.06, "params": {"extra_trees": True, "feature_fraction": 0.7}}, _ENRICHED,
         _MANY_VALUES, parent="booster_enriched", cost=2.5),
    Move("booster_ratios", "Ratios and differences of the strongest numbers are hard for trees to find alone.",
         "Booster", {"learning_rate": 0.05, "params": {"feature_fraction": 0.3}}, _ENRICHED,
         (*_MANY_VALUES, "Ratios()"), parent="booster_enriched", suits=lambda s: s.table and s.numbers >= 3, cost=3),
    Move("kernel", "Similar rows have similar targets, which a kernel uses in all columns at once.",
         "Kernel", features=_SCALED, suits=lambda s: s.table and s.rows <= 100_000 and not s.forecast, cost=2.5),
    Move("random_forest", "A random forest picks its splits with care, and still averages their noise away.",
         "Forest", {"extra": False, "share": 0.25, "leaf": 5}, _ENRICHED, ("TargetEncoding()",), parent="extra_trees",
         cost=4),
    Move("neighbours", "The nearest rows' targets are a view of the data that no fitted model shares.",
         "Neighbours", features=_SCALED, suits=lambda s: s.table and s.rows <= 30_000),
)  # fmt: skip

# The values that a variation of a move draws from, by model. Those under `params` go to LightGBM.
KNOBS: dict[str, dict[str, Any]] = {
    "Booster": {
        "learning_rate": [0.02, 0.03, 0.05],
        "params": {
            "num_leaves": [4, 8, 16, 32, 64],
            "min_data_in_leaf": [3, 10, 30, 80],
            "feature_fraction": [0.15, 0.3, 0.5, 0.8],
            "lambda_l2": [0, 3, 10, 30],
            "max_bin": [63, 255, 1023],
        },
    },
    "Forest": {"leaf": [1, 2, 5, 10, 20], "share": [0.15, 0.3, 0.6, 0.9]},
    "NeuralNet": {"layers": [(64,), (256,), (128, 128), (256, 128, 64)], "decay": [0.003, 0.03, 0.3, 1.0]},
    "Kernel": {"width": [0.5, 1.0, 4.0, 8.0], "strength": [0.3, 1.0, 3.0, 10.0], "landmarks": [400, 800]},
    "NaiveBayes": {"smoothing": [0.003, 0.01, 0.06, 0.15]},
    "Neighbours": {"k": [5, 15, 60]},
}

# How people name each model in a comment.
SPOKEN = {
    "Booster": r"lightgbm|lgbm?|boost(?:ers?|ing|ed)|gbm",
    "Forest": r"forests?|extra ?trees",
    "Linear": r"linear|logistic|ridge",
    "NeuralNet": r"neural|mlp|perceptron",
    "Kernel": r"kernels?|svms?|svr|support vectors?",
    "NaiveBayes": r"bayes",
    "Neighbours": r"neighbou?rs?|knn",
}
