"""The table of moves: what each tries, which tasks it suits, and its expected gain and cost."""

from dataclasses import replace
from typing import Any

from autokg.agents.autopilot.layout_moves import LAYOUT_MOVES
from autokg.agents.autopilot.priors import PRIORS
from autokg.agents.autopilot.recipe import Move, TaskProfile
from autokg.toolkit import search

TABLE = "TableFeatures(task, parts=True)"
_ENRICHED = (TABLE, "Numbers()", "Counts()", "RowTotals()")
_PLAIN = (TABLE, "Numbers()", "RowTotals()")
_SCALED = (*_PLAIN, "Scaled(fewest_rows=10)")
RAMPED = (*_PLAIN, "Scaled(fewest_rows=10, ramps=16)")
_SEASONAL = ("TableFeatures(task)", "Seasons()")
_WORDS, _CHARACTERS = ('Tfidf(task, "words")',), ('Tfidf(task, "characters")',)
_MANY_VALUES = ("TargetEncoding(fewest=30)",)
_NO_TIME_INDEX = ("Trend(None)",)
# Spelled out, or the case base would take the full and the damped trend for duplicates.
_FULL_TREND, _HELD_TREND = "Trend(carry=1.0)", "Trend(carry=0.0)"
_LARGE, _FASTEST_RATE = 250_000, 0.35
_MANY_POSITIONS, _EPOCHS = 50_000, 24


def _after_linear(*steps: str) -> str:
    return f"Residuals(make_pipeline({''.join(f'tk.{step}, ' for step in steps)}tk.Scaled(), tk.Linear(task)), model)"


def _beside_the_table(*parts: str) -> str:
    return f"Joined([{', '.join(f'tk.{part}' for part in (TABLE, *parts))}])"


BASELINE = Move(
    "booster", "Boosted trees on the columns as they come set the bar for everything else.",
    "Booster", {"learning_rate": 0.12}, gain=100, suits=lambda profile: not profile.positions,
)  # fmt: skip

ON_A_SAMPLE = Move(
    "sample_booster", "A few trees on a sample give a first entry in seconds, while the baseline takes minutes.",
    "Booster", {"learning_rate": 0.25, "rounds": 40, "params": {"num_leaves": 31, "max_bin": 63}}, rows=50_000, gain=0,
    cost=0.1, is_final=True, suits=lambda s: s.table and s.rows > 2 * _LARGE and not s.series and not s.many_classes,
)  # fmt: skip

# Those without a gain and a cost take them from priors.json.
TABLES = (
    Move("booster_enriched", "Parts of strings, counts and row totals hold signal, and slower learning finds more.",
         "Booster", {"learning_rate": 0.05}, _ENRICHED, _MANY_VALUES, parent="booster", family="booster"),
    Move("neural_net", "A neural net learns smooth interactions that trees can only approach in steps.",
         "NeuralNet", features=RAMPED),
    Move("catboost", "Symmetric trees and ordered target statistics overfit in other places than LightGBM does.",
         "CatBoost", {"learning_rate": 0.08}, _ENRICHED),
    Move("booster_shallow", "Shallow trees suit a target that is mostly a sum of single effects.",
         "Booster", {"learning_rate": 0.08, "params": {"max_depth": 3, "feature_fraction": 0.3}}, _ENRICHED,
         _MANY_VALUES, parent="booster_enriched", family="booster"),
    Move("linear", "A linear model on splines of each column errs on other rows than trees do.",
         "Linear", features=(*_PLAIN, "Scaled(knots=5, fewest_rows=3)")),
    Move("extra_trees", "Averaged random trees overfit less than boosted ones where the labels are noisy.",
         "Forest", features=_ENRICHED, steps=("TargetEncoding()",)),
    Move("kernel", "Similar rows have similar targets, which a kernel uses in all columns at once.",
         "Kernel", features=_SCALED, steps=("Weighed()",),
         suits=lambda s: s.table and s.rows <= 100_000 and not s.forecast),
    Move("neural_net_deep", "A second layer, and inputs scaled by importance, let a net find subtler interactions.",
         "NeuralNet", {"layers": (128, 128), "decay": 0.2, "dropout": 0.05}, RAMPED, ("Weighed(0.5)",),
         parent="neural_net"),
    Move("codes_linear", "Where numbers recur, a weight for each exact value can learn what no curve does.",
         "Linear", features=(*_PLAIN, "Codes()", "Scaled(knots=5, fewest_rows=3)"), parent="linear",
         suits=lambda s: s.table and s.numbers >= 1 and s.rows >= 2000 and not s.forecast),
    Move("booster_random", "Random split points smooth the trees' steps, and decorrelate them from the rest.",
         "Booster", {"learning_rate": 0.06, "params": {"extra_trees": True, "feature_fraction": 0.7}}, _ENRICHED,
         _MANY_VALUES, parent="booster_enriched", family="booster"),
    Move("xgboost", "Trees grown level by level make other mistakes than trees grown leaf by leaf.",
         "XGBoost", {"learning_rate": 0.05}, _ENRICHED, ("TargetEncoding()",), gain=0.4, cost=3),
    Move("random_forest", "A random forest picks its splits with care, and still averages their noise away.",
         "Forest", {"extra": False, "share": 0.25, "leaf": 5}, _ENRICHED, ("TargetEncoding()",), parent="extra_trees",
         family="extra_trees"),
    Move("neighbours", "The nearest rows' targets are a view of the data that no fitted model shares.",
         "Neighbours", features=_SCALED, steps=("Weighed()",),
         suits=lambda s: s.table and s.rows <= 30_000 and not s.mostly_categories),
    Move("likeliest_window", "Only the better half of the errors counts, so the likeliest values beat the median.",
         "Distribution", features=_PLAIN, gain=10, cost=3, suits=lambda s: s.table and s.median_metric),
    Move("linear_booster", "A linear model fits the linear effects, and the trees fit its residuals.",
         "Booster", {"learning_rate": 0.04}, _PLAIN, _MANY_VALUES, (_after_linear(),), parent="booster_enriched",
         suits=lambda s: s.table and not s.classes and not s.dates),
)  # fmt: skip

_CATEGORIES = (
    Move("pairs_booster", "Categories matter in combination, and their target means hand that to the trees.",
         "Booster", {"params": {"feature_fraction": 0.25}}, (TABLE, "Pairs()", "Counts()"), ("TargetEncoding()",),
         parent="booster", gain=6, cost=4, suits=lambda s: s.mostly_categories),
    Move("pairs_linear", "With one weight for each pair of values, a linear model can learn rare combinations.",
         "Linear", features=("TableFeatures(task)", "Pairs()", "Scaled()"), gain=4, cost=2.5,
         suits=lambda s: s.mostly_categories),
    Move("pairs_catboost", "CatBoost can combine categories as it goes, in more ways than could be listed.",
         "CatBoost", {"learning_rate": 0.08, "params": {"max_ctr_complexity": 3}}, (TABLE,), parent="catboost",
         gain=2, cost=20, suits=lambda s: s.mostly_categories),
)  # fmt: skip

_TEXTS = (
    Move("words_bayes", "Which words occur says more than any summary of the text.",
         "NaiveBayes", features=_WORDS, gain=8, cost=0.5, suits=lambda s: s.text and not s.regression),
    Move("words_linear", "A linear model weighs words and their pairs against each other, as counting cannot.",
         "Linear", features=_WORDS, gain=8, cost=2, suits=lambda s: s.text),
    Move("characters_bayes", "Character n-grams catch spelling, endings and style that whole words miss.",
         "NaiveBayes", features=_CHARACTERS, gain=6, suits=lambda s: s.mostly_text and not s.regression),
    Move("characters_linear", "A linear model on character n-grams errs on other rows than one on words.",
         "Linear", features=_CHARACTERS, gain=3, cost=4, suits=lambda s: s.mostly_text),
    Move("words_telling", "Naive Bayes log-count ratios loosen the penalty on discriminative words.",
         "Linear", features=_WORDS, steps=("Telling()",), parent="words_linear", gain=4, cost=1.5,
         suits=lambda s: s.free_text and s.classes),
    Move("fused_linear", "Words and the other columns explain more together than apart.",
         "Linear", features=(f'Joined([tk.Tfidf(task, "words"), make_pipeline(tk.{TABLE}, tk.Scaled())])',),
         parent="words_linear", gain=2, cost=4, suits=lambda s: s.text and s.mixed),
    Move("topics_booster", "A text's topics let trees combine it with everything else.",
         "Booster", {"learning_rate": 0.08}, (_beside_the_table("Topics(task)", "Style(task)"), "Counts()"),
         _MANY_VALUES, parent="booster", gain=2, cost=4, suits=lambda s: s.free_text),
    Move("topics_neural_net", "A neural net can mix a text's topics more smoothly than trees can.",
         "NeuralNet", features=(_beside_the_table("Topics(task, count=200)", "Style(task)"), "Scaled(fewest_rows=10)"),
         cost=4, suits=lambda s: s.free_text),
    Move("similar_booster", "The target may say how alike two texts are, which neither shows by itself.",
         "Booster", {"learning_rate": 0.08}, (_beside_the_table("Similarities(task)"), "Counts()"), parent="booster",
         gain=12, cost=3, suits=lambda s: s.pairs_of_texts),
    Move("similar_neural_net", "A neural net can weigh many similarities more smoothly than trees can.",
         "NeuralNet", features=(_beside_the_table("Similarities(task)"), "Scaled(fewest_rows=30, ramps=8)"),
         parent="similar_booster", gain=4, cost=4, suits=lambda s: s.pairs_of_texts),
)  # fmt: skip

SERIES = ("TableFeatures(task)", "Series(task)")
_SPECIAL_DAYS = (*SERIES, "Holidays()")


def _of_series(name: str, hypothesis: str, model: str, arguments: dict[str, Any], **rest: Any) -> Move:
    return Move(name, hypothesis, model, arguments, **{"features": SERIES, **rest}, suits=lambda s: s.series)


_FORECASTS = (
    _of_series("naive_last", "The last value is the first thing that a forecast must beat.",
               "NaiveForecast", {"method": "last"}, gain=40, cost=0.1),
    _of_series("naive_season", "Each step may be as it was one season before.",
               "NaiveForecast", {"method": "season"}, gain=60, cost=0.1),
    _of_series("naive_median", "The median of the last few seasons ignores odd days.",
               "NaiveForecast", {"method": "median"}, gain=80, cost=0.1),
    _of_series("naive_drift", "Each series may go on as it has on average.",
               "NaiveForecast", {"method": "drift"}, gain=20, cost=0.1),
    _of_series("smoothing", "A smoothed level and trend, and the seasons that like series share, carry on.",
               "Smoothing", {}, gain=30, cost=0.3),
    _of_series("smoothing_level", "Trends seldom last, so the level and the seasons may be the safer guess.",
               "Smoothing", {"trend": False}, gain=25, cost=0.3),
    _of_series("smoothing_reverting", "The latest level may be an odd spell, after which each series returns to usual.",
               "Smoothing", {"trend": False, "reverting": True}, gain=20, cost=0.3),
    _of_series("smoothing_short", "A year's profile is learnt from few years, and may be mostly noise.",
               "Smoothing", {"yearly": False}, gain=3, cost=0.3),
    _of_series("lags_adjusted", "Without its seasons, each series moves as the others have after a like past.",
               "LagModel", {"adjusted": True}, features=_SPECIAL_DAYS, gain=14, cost=1.5),
    _of_series("lags", "One model of all series learns how lags, rolling means and earlier seasons carry on.",
               "LagModel", {}, features=_SPECIAL_DAYS, gain=14, cost=1.8),
    _of_series("lags_linear", "A linear autoregression of all series has little to overfit with.",
               "LagModel", {"rounds": 0}, gain=6, cost=0.6),
    _of_series("smoothing_booster", "Trees can learn the holidays and measurements that smoothing leaves over.",
               "Booster", {"learning_rate": 0.12}, features=_SPECIAL_DAYS, steps=_NO_TIME_INDEX,
               wrappers=("Residuals(tk.Smoothing(task), model)",), parent="smoothing", gain=10, cost=1.3),
    Move("seasons_linear", "The test rows lie in the future, where a trend and seasons carry on and trees cannot.",
         "Linear", features=_SEASONAL, steps=("Trend()", "Scaled()"), gain=4, cost=0.5, suits=lambda s: s.forecast),
    Move("trend_booster", "Trees can learn the special days that a linear trend and seasons leave over.",
         "Booster", {"learning_rate": 0.08}, _SEASONAL, _NO_TIME_INDEX, (_after_linear(_FULL_TREND),),
         parent="seasons_linear", gain=5, cost=1.5, suits=lambda s: s.forecast),
    Move("damped_booster", "Trends seldom last, so one that fades may be the better guess.",
         "Booster", {"learning_rate": 0.08}, _SEASONAL, _NO_TIME_INDEX, (_after_linear("Trend(carry=0.3)"),),
         parent="trend_booster", gain=3, cost=1.5, suits=lambda s: s.forecast),
    Move("calendar_booster", "With no time index, trees cannot overfit to the last few days.",
         "Booster", {"learning_rate": 0.08}, (TABLE,), (*_NO_TIME_INDEX, *_MANY_VALUES), parent="booster", gain=3,
         cost=1.5, suits=lambda s: s.forecast),
    Move("seasons_booster", "After a linear trend and seasons, trees can follow the level from period to period.",
         "Booster", features=_SEASONAL, wrappers=(_after_linear("Trend()"),), gain=4, cost=2,
         suits=lambda s: s.regression and s.dates),
    Move("shares", "The series move together, and their common level is easier to forecast than each of them.",
         "Booster", features=_SEASONAL, steps=_NO_TIME_INDEX,
         wrappers=(_after_linear(_FULL_TREND), "Shares(task, model)"),
         parent="trend_booster", gain=2, cost=0.5, suits=lambda s: s.forecast),
    Move("shares_level", "The latest level and shares may say more than the whole history.",
         "Booster", features=_SEASONAL, wrappers=("Shares(task, model, memory=60)",), parent="shares", gain=2,
         cost=0.5, suits=lambda s: s.forecast),
)  # fmt: skip

_STANDARD = ("TableFeatures(task)", "Scaled(fewest_rows=10)")
_SIGNALS = (
    Move("signals_linear", "Spectral features differ smoothly between classes, which suits a linear model.",
         "Linear", features=_STANDARD, gain=8, cost=0.3, suits=lambda s: s.signals),
    Move("signals_kernel", "Signals with similar spectra have like targets.",
         "Kernel", features=_STANDARD, parent="signals_linear", gain=3, cost=0.6, suits=lambda s: s.signals),
    Move("signals_neural_net", "A neural net can combine bands and moments that say little alone.",
         "NeuralNet", {"dropout": 0.3}, _STANDARD, gain=4, suits=lambda s: s.signals),
)  # fmt: skip

_ONE_HOT = ("TableFeatures(task)", "Scaled(fewest_rows=10, dense=True)")
_POSITIONS = (
    Move("windows", "A position's value depends on its neighbours and its partner, which a neural net sees at once.",
         "NeuralNet", {"layers": (128, 128), "decay": 0.1, "rate": 0.003}, ("Windows(task, width=5)", *_ONE_HOT),
         gain=100, suits=lambda s: s.positions),
    Move("windows_wide", "A wider window and a larger net can find longer motifs.",
         "NeuralNet", {"layers": (256, 128), "decay": 0.15, "rate": 0.003}, ("Windows(task, width=8)", *_ONE_HOT),
         parent="windows", gain=4, cost=2, suits=lambda s: s.positions),
    Move("windows_booster", "Trees on the nearest positions err in other places than a neural net does.",
         "Booster", {"learning_rate": 0.12, "params": {"feature_fraction": 0.3}},
         ("Windows(task, width=3)", "TableFeatures(task)"), gain=3, cost=3, suits=lambda s: s.positions),
)  # fmt: skip

CENTROIDS = Move(
    "centroids", "With many classes and few rows of each, the nearest class mean is quick and hard to beat.",
    "Centroids", features=_SCALED, gain=100, suits=lambda s: s.many_classes,
)  # fmt: skip
_FOR_MANY_CLASSES = ("Centroids", "Neighbours", "NeuralNet", "NaiveBayes", "Linear")


def _measured(move: Move) -> Move:
    prior = PRIORS.get(move.name, {})
    arguments = search.applied(move.arguments, prior.get("settings", {}))
    return replace(move, arguments=arguments, gain=prior.get("gain", move.gain), cost=prior.get("cost", move.cost))


FIRST_FORECASTS = [move for move in _FORECASTS if move.model == "NaiveForecast" or move.name == "smoothing"]
_OTHERS = (*_POSITIONS, *_SIGNALS, *_CATEGORIES, *_TEXTS, *_FORECASTS)
MOVES = (CENTROIDS, BASELINE, ON_A_SAMPLE, *_OTHERS, *map(_measured, TABLES))


ONLINE = Move(
    "online", "The labels that arrive with each batch say where every series stands now.",
    "Online", features=(), gain=30, cost=1.2, suits=lambda s: s.lagged_labels,
)  # fmt: skip


def suited(profile: TaskProfile) -> list[Move]:
    """A task's moves, with its baseline first. There are none for a layout that autopilot does not know."""
    table = LAYOUT_MOVES.get(profile.layout or "", ()) if profile.opaque else (*MOVES, ONLINE)
    moves = [_for_a_forecast(move, profile) if profile.forecast else move for move in table if move.suits(profile)]
    return [move for move in moves if move.model in _FOR_MANY_CLASSES] if profile.many_classes else moves


def _for_a_forecast(move: Move, profile: TaskProfile) -> Move:
    if move.features == _SPECIAL_DAYS and profile.country:
        return replace(move, features=(*SERIES, f'Holidays("{profile.country}")'))
    if move.features[:1] != (TABLE,) or not move.features[-1].startswith("Scaled("):
        return move
    # Past the last train date, a smooth model's ramps and splines were never trained.
    return replace(move, features=move.features[:-1], steps=(_HELD_TREND, move.features[-1], *move.steps))


def sized(move: Move, profile: TaskProfile) -> Move:
    """Adapts a move to a large table: the baseline's learning rate rises, so that its time grows with the rows."""
    # On many positions the net improves slowly and long, and the other folds would wait for the one that stops early.
    if profile.positions and move.model == "NeuralNet" and profile.rows > _MANY_POSITIONS:
        return replace(move, arguments=move.arguments | {"epochs": _EPOCHS})
    if move.arguments != BASELINE.arguments or profile.rows <= _LARGE:
        return move
    rate = move.arguments["learning_rate"] * (profile.rows / _LARGE) ** (1 / 3)
    return replace(move, arguments={"learning_rate": round(min(rate, _FASTEST_RATE), 2)})
