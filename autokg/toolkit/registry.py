"""The table of the toolkit's parts. It imports nothing heavy, so the loop and autopilot can read it at no cost."""

import math
from dataclasses import dataclass, field
from typing import Literal

from autokg.toolkit.search import Space

Trait = Literal[
    "any_target",  # It serves numbers and classes, and dictionaries of tags too.
    "boosted",  # Gradient-boosted trees with a `learning_rate`. Autopilot tries extra features on the best of them.
    "classifier_only",  # It cannot regress on ordinal classes.
    "decides",  # Its predictions are decisions, which a mean over the folds would spoil.
    "downloads",  # It needs packages or pretrained weights that the worker downloads.
    "extrapolates",  # It feeds a linear forecast, which side tables can destabilise.
    "finetunes",  # It is fitted to the rows themselves, and is saved with all its weights.
    "high_variance",  # It gains much from seed averaging.
    "miscalibrated",  # It gains from calibration.
    "opaque",  # A whole experiment for predictions that are not numbers or classes.
    "optional",  # A move still works when a comment rules this part out.
    "own_past",  # It forecasts from the target alone, so side tables are of no use to it.
    "pools_series",  # It models only the series' common level, so it cannot use per-row features.
    "preload",  # The worker may import its library before it forks.
    "reliable",  # A failed move is not blamed on its library.
    "stacks_well",  # It often helps only in a stack, so early folds cannot justify cutting it short.
]
# Below this, moving a booster's data to a GPU costs more than it saves.
BOOSTER_GPU_CELLS = 1_000_000
TORCH = ("torch>=2.4", "transformers>=4.50")
TABICL_REGRESSOR = "jingang/TabICL/tabicl-regressor-v2-20260212.ckpt"
# The depths of the stages of those timm models that load without timm.
TIMM_RESNETS = {
    "resnet18": [2, 2, 2, 2],
    "resnet34": [3, 4, 6, 3],
    "resnet50": [3, 4, 6, 3],
    "resnet101": [3, 4, 23, 3],
}


@dataclass(frozen=True)
class Part:
    # A class or function of `module`, in this package. Its docstring's first paragraph is its catalogue entry.
    name: str
    module: str
    # A regular expression for how a user's comment names it.
    keywords: str = ""
    # The import name of a package that it needs beyond scikit-learn. It must import that only inside its methods.
    library: str = ""
    # Prompts list it only for a task with a column of one of these types, or with such a layout. Empty means any task.
    column_types: tuple[str, ...] = ()
    # The number of cells in the table from which it uses a GPU.
    gpu_cells: float = math.inf
    traits: tuple[Trait, ...] = ()
    # The constructor arguments that autopilot tunes. `params.x` is the key x of the argument `params`.
    space: Space = field(default_factory=dict)
    # What the worker installs before it runs an experiment that names the part, and the models that it then downloads
    # unless the call gives a `model`.
    packages: tuple[str, ...] = ()
    models: tuple[str, ...] = ()


_BOOSTING, _PRETRAINED = r"boost(?:ers?|ing|ed)|gbm|gbdt", r"pre-?trained|embeddings?"
_TEXT, _DATE, _FILE = ("text", "list"), ("date",), ("file",)
_TUNING = r"fine[- ]?tun\w+"
_RESNET, _MINILM, _WHISPER = "microsoft/resnet-18", "sentence-transformers/all-MiniLM-L6-v2", "openai/whisper-tiny"


def _network(name: str, module: str, keywords: str, types: tuple[str, ...], model: str, *traits: Trait) -> Part:
    return Part(name, module, keywords, "", types, 0, ("downloads", *traits), packages=TORCH, models=(model,))


# In the catalogue's order, with each module's parts together.
PARTS = {part.name: part for part in (
    Part("fit_and_predict", "fitting"),
    Part("Joined", "fitting"),
    Part("checked", "checks"),
    Part("TableFeatures", "table"),
    Part("Aggregates", "aggregation", r"(?:side|other|extra) tables?"),
    Part("Clipped", "cleaning", r"outliers?"),
    Part("Imputed", "cleaning", r"imput\w+"),
    Part("Numbers", "cleaning"),
    Part("Pruned", "cleaning"),
    Part("without_duplicates", "cleaning"),
    Part("Codes", "encoding", r"as (?:codes|categor\w+)"),
    Part("Counts", "encoding", r"(?:count|frequency)[- ]encod\w+", traits=("optional",)),
    Part("GroupStatistics", "encoding", r"group(?:[- ]?by| (?:stat\w+|means?|features))|aggregat\w+"),
    Part("Pairs", "encoding", r"(?:category|categorical) (?:pairs|combinations)|(?:pairs|combinations) of categor\w+"),
    Part("Repeats", "encoding", r"duplicates?|repeated rows"),
    Part("Scaled", "encoding"),
    Part("TargetEncoding", "encoding", r"(?:target|mean)[- ]encod\w+", traits=("optional",)),
    Part("Ratios", "arithmetic", r"ratios?|interactions?"),
    Part("RowTotals", "arithmetic"),
    Part("FeatureSearch", "feature_search", r"feature (?:search|engineering)", "lightgbm", traits=("reliable",)),
    Part("Components", "selection", r"pca|principal components?"),
    Part("Selected", "selection", r"feature selection|select(?:ing)? (?:the )?(?:best )?features"),
    Part("Weighed", "selection"),
    Part("Booster", "boosters", rf"light ?gbm|lgbm?|{_BOOSTING}", "lightgbm", traits=("boosted", "preload", "reliable"),
         space={"params.num_leaves": (4, 128), "params.min_data_in_leaf": (3, 100),
                "params.feature_fraction": (0.12, 0.9), "params.lambda_l2": (0.3, 40.0),
                "params.max_bin": [63, 255, 1023], "params.extra_trees": [False, True]}),
    Part("CatBoost", "boosters", rf"cat ?boost|{_BOOSTING}", "catboost", gpu_cells=BOOSTER_GPU_CELLS,
         traits=("boosted", "preload"),
         space={"params.depth": (3, 8), "params.l2_leaf_reg": (1.0, 20.0), "params.random_strength": (0.3, 4.0),
                "params.rsm": (0.2, 1.0), "params.grow_policy": ["SymmetricTree", "Depthwise"]}),
    Part("XGBoost", "boosters", rf"xg ?boost|xgb|{_BOOSTING}", "xgboost", gpu_cells=BOOSTER_GPU_CELLS,
         traits=("boosted", "preload"),
         space={"params.max_depth": (2, 10), "params.min_child_weight": (0.5, 30.0),
                "params.colsample_bytree": (0.15, 0.9), "params.lambda": (0.5, 40.0)}),
    Part("Forest", "models", r"forests?|extra ?trees", traits=("miscalibrated",),
         space={"leaf": (1, 20), "share": (0.12, 0.9)}),
    Part("Kernel", "models", r"kernels?|svms?|svr|support vectors?",
         space={"width": (0.5, 8.0), "strength": (0.3, 10.0), "landmarks": [400, 800]}),
    Part("Linear", "models", r"linear|logistic|ridge"),
    Part("Neighbours", "models", r"neighbou?rs?|knn", traits=("miscalibrated",), space={"k": (4, 100)}),
    Part("Centroids", "models", r"centroids?|discriminant|lda", traits=("miscalibrated",),
         space={"shrinkage": (0.001, 1.0)}),
    Part("Distribution", "decisions", r"quantile regression|distributions?", traits=("decides", "stacks_well"),
         space={"leaf": (2, 30), "share": (0.12, 0.9)}),
    Part("NeuralNet", "neural", r"neural|mlp|perceptron|nn", traits=("high_variance",),
         space={"layers": [(256,), (512,), (128, 128), (256, 128, 64)], "dropout": (0.0, 0.3), "decay": (0.05, 3.0),
                "rate": (0.0006, 0.004)}),
    Part("Balanced", "wrappers", r"class[- ]weight\w*|balanc(?:e|ing) the classes"),
    Part("Calibrated", "wrappers", r"calibrat\w+"),
    Part("PseudoLabels", "wrappers", r"pseudo[- ]?label\w*"),
    Part("Seeds", "wrappers", r"seeds|seed[- ]averag\w+"),
    Part("ShiftWeighted", "wrappers", r"adversarial|(?:covariate|distribution) shift|importance weight\w*"),
    Part("Tuned", "wrappers", r"(?<!fine.)tun(?:e|ing)|optuna|hyper-?parameters?", "optuna",
         traits=("preload", "reliable")),
    Part("NaiveBayes", "text", r"bayes", column_types=_TEXT, traits=("classifier_only",),
         space={"smoothing": (0.003, 0.3)}),
    Part("Telling", "text", column_types=_TEXT),
    Part("Tfidf", "text", r"tf-?idf|bags? of words|n-?grams?", column_types=_TEXT, traits=("stacks_well",)),
    Part("Topics", "text", r"topics?|lsa", column_types=_TEXT),
    Part("Similarities", "wording", r"similarit\w+", column_types=("text",)),
    Part("Style", "wording", r"style|readability", column_types=("text",)),
    Part("Residuals", "trend", column_types=_DATE),
    Part("Seasons", "trend", r"season\w*|trends?", column_types=_DATE, traits=("extrapolates",)),
    Part("Shares", "trend", r"shares per series|series shares", column_types=_DATE, traits=("pools_series",)),
    Part("Trend", "trend", column_types=_DATE),
    Part("Holidays", "special_days", r"holidays?", "holidays", column_types=_DATE, traits=("optional",)),
    Part("Series", "panel", column_types=_DATE),
    Part("NaiveForecast", "smoothing", r"naive (?:forecasts?|baselines?)|last value", column_types=_DATE,
         traits=("own_past",)),
    Part("Smoothing", "smoothing", r"exponential smoothing|ets|holt\w*|theta", column_types=_DATE,
         traits=("own_past",)),
    Part("LagModel", "lags", r"lags?|lagged|rolling|autoregress\w+", "lightgbm", column_types=_DATE,
         traits=("high_variance", "preload", "reliable"),
         space={"params.num_leaves": (6, 96), "params.feature_fraction": (0.15, 0.8), "memory": (2.0, 50.0),
                "params.extra_trees": [False, True]}),
    Part("Online", "online", r"online|lagged labels?", "lightgbm", column_types=("lagged labels",),
         traits=("own_past", "preload", "reliable")),
    Part("ImageFeatures", "images", column_types=_FILE),
    Part("predict_masks", "masks", r"segment\w+|pixels?", column_types=_FILE, traits=("opaque",),
         space={"params.num_leaves": (15, 127), "params.min_data_in_leaf": (20, 500),
                "params.feature_fraction": (0.15, 0.7)}),
    Part("predict_spans", "spans", r"tokens?", column_types=("text",), traits=("opaque",),
         space={"params.num_leaves": (15, 127), "params.min_data_in_leaf": (20, 500),
                "params.feature_fraction": (0.15, 0.7)}),
    Part("predict_tags", "tags", r"rerank\w*", traits=("opaque",),
         space={"neighbours": (5, 200), "params.num_leaves": (7, 63)}),
    Part("AudioFeatures", "signals", library="soundfile", column_types=_FILE),
    Part("ArrayFeatures", "signals", column_types=_FILE),
    Part("Windows", "windows", column_types=("positions",)),
    _network("ImageEmbeddings", "pretrained", rf"timm|backbones?|resnet|{_PRETRAINED}", _FILE, "timm/resnet18.a1_in1k"),
    _network("AudioEmbeddings", "pretrained", rf"whisper|{_PRETRAINED}", _FILE, _WHISPER),
    _network("TextEmbeddings", "pretrained", rf"sentence[- ]transformers?|{_PRETRAINED}", ("text",), _MINILM),
    _network("PairEmbeddings", "pretrained", _PRETRAINED, ("text",), _MINILM),
    _network("FineTunedImages", "tuned_media", rf"cnns?|{_TUNING}", _FILE, _RESNET, "finetunes", "any_target"),
    _network("FineTunedMasks", "tuned_media", rf"u-?nets?|{_TUNING}", _FILE, _RESNET, "finetunes", "opaque"),
    _network("FineTunedAudio", "tuned_media", _TUNING, _FILE, _WHISPER, "finetunes", "any_target"),
    _network("FineTunedText", "tuned_text", rf"\w*berta?|{_TUNING}", ("text",), _MINILM, "finetunes",
             "any_target"),
    _network("FineTunedSpans", "tuned_text", rf"\w*berta?|{_TUNING}", ("text",), _MINILM, "finetunes", "opaque"),
    Part("TabM", "table_networks", r"tabm|realmlp", gpu_cells=0, traits=("downloads",), packages=TORCH[:1]),
    Part("TabICL", "table_networks", r"tabicl|tabpfn|foundation models?", gpu_cells=0, traits=("downloads",),
         packages=(*TORCH[:1], "tabicl>=2"), models=("jingang/TabICL/tabicl-classifier-v2-20260212.ckpt",)),
    Part("Chronos", "table_networks", rf"chronos|foundation models?|{_PRETRAINED}", column_types=_DATE, gpu_cells=0,
         traits=("downloads", "own_past"), packages=(*TORCH, "chronos-forecasting>=2"),
         models=("amazon/chronos-bolt-small",)),
)}  # fmt: skip


def having(trait: Trait) -> set[str]:
    return {name for name, part in PARTS.items() if trait in part.traits}
