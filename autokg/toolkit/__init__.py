"""Parts for experiments: scikit-learn transformers and estimators, and `fit_and_predict` to put them to work.

The names imported here are the toolkit's catalogue, and the first paragraph of each docstring is its entry.
"""

# isort: off
from autokg.toolkit.fitting import fit_and_predict
from autokg.toolkit.table import TableFeatures
from autokg.toolkit.encoding import Counts, Pairs, Scaled, TargetEncoding
from autokg.toolkit.arithmetic import Ratios, RowTotals
from autokg.toolkit.booster import Booster
from autokg.toolkit.models import Forest, Kernel, Linear, Neighbours, NeuralNet
from autokg.toolkit.text import NaiveBayes, Tfidf
from autokg.toolkit.trend import Residuals, Seasons
from autokg.toolkit.images import ImageFeatures
from autokg.toolkit.pretrained import ImageEmbeddings, TextEmbeddings

__all__ = [
    "Booster", "Counts", "Forest", "ImageFeatures", "Kernel", "Linear", "NaiveBayes", "Neighbours", "NeuralNet",
    "Pairs", "Ratios", "Residuals", "RowTotals", "Scaled", "Seasons", "TableFeatures", "TargetEncoding", "Tfidf",
    "ImageEmbeddings", "TextEmbeddings", "fit_and_predict",
]  # fmt: skip
