"""Parts for experiments: scikit-learn transformers and estimators, and `fit_and_predict` to put them to work.

The names imported here are the toolkit's catalogue, and the first paragraph of each docstring is its entry.
"""

# isort: off
from autokg.toolkit.fitting import Joined, fit_and_predict
from autokg.toolkit.checking import checked
from autokg.toolkit.table import TableFeatures
from autokg.toolkit.aggregation import Aggregates
from autokg.toolkit.cleaning import Clipped, Imputed, Numbers, Pruned, without_duplicates
from autokg.toolkit.encoding import Codes, Counts, GroupStatistics, Pairs, Scaled, TargetEncoding
from autokg.toolkit.arithmetic import Ratios, RowTotals
from autokg.toolkit.selection import Components, Selected, Weighed
from autokg.toolkit.boosters import Booster, CatBoost, XGBoost
from autokg.toolkit.models import Forest, Kernel, Linear, Neighbours
from autokg.toolkit.neural import NeuralNet
from autokg.toolkit.wrappers import Balanced, Calibrated, PseudoLabels, Seeds, Tuned
from autokg.toolkit.text import NaiveBayes, Telling, Tfidf, Topics
from autokg.toolkit.trend import Residuals, Seasons, Shares, Trend
from autokg.toolkit.images import ImageFeatures
from autokg.toolkit.pretrained import ImageEmbeddings, TextEmbeddings

__all__ = [
    "Aggregates", "Balanced", "Booster", "Calibrated", "CatBoost", "Clipped", "Codes", "Components", "Counts", "Forest",
    "GroupStatistics", "ImageEmbeddings", "ImageFeatures", "Imputed", "Joined", "Kernel", "Linear", "NaiveBayes",
    "Neighbours", "NeuralNet", "Numbers", "Pairs", "Pruned", "PseudoLabels", "Ratios", "Residuals", "RowTotals",
    "Scaled", "Seasons", "Seeds", "Selected", "Shares", "TableFeatures", "TargetEncoding", "Telling", "TextEmbeddings",
    "Tfidf", "Topics", "Trend", "Tuned", "Weighed", "XGBoost", "checked",
    "fit_and_predict", "without_duplicates",
]  # fmt: skip
