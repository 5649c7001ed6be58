"""Feature selection, weighting and PCA."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import ExtraTreesRegressor

from autokg.toolkit.encoding import Scaled, TargetEncoding, target_columns
from autokg.toolkit.parts import Transformer, as_matrix, numbers_of, rows_of, with_columns

_RANKING_ROWS = 4000


def importances(x: Any, y: Any) -> ndarray:
    """The feature importances of a small extra-trees model on a sample of rows. They sum to 1."""
    rows = np.arange(0, x.shape[0], x.shape[0] // _RANKING_ROWS + 1)
    few, y = rows_of(x, rows), np.asarray(y)[rows]
    if isinstance(few, pd.DataFrame):
        # Target-encode the categories, whose codes have no meaningful order.
        means = TargetEncoding().fit_transform(few, y)
        few = pd.DataFrame({name: means.get(name, means.get(f"{name}: mean 0")) for name in few.columns})
        few = as_matrix(few.fillna(few.median()).fillna(0))
    share = min(0.5, 40 / few.shape[1])
    forest = ExtraTreesRegressor(24, min_samples_leaf=max(3, len(y) // 300), max_features=share, random_state=0)
    found = forest.fit(few, target_columns(y).squeeze()).feature_importances_ + 1e-9
    return found / found.sum()


class Selected(Transformer):
    """Feature selection: keeps the top `share` of columns by extra-trees importance. Uses labels: put it in the model's
    pipeline.
    """

    share: float = 0.6

    def fit(self, x: Any, y: Any = None) -> Self:
        self.places_ = np.sort(np.argsort(-importances(x, y))[: max(1, round(self.share * x.shape[1]))])
        return self

    def transform(self, x: Any) -> Any:
        return x.iloc[:, self.places_] if isinstance(x, pd.DataFrame) else x[:, self.places_]


class Weighed(Transformer):
    """Feature weighting for Kernel, Neighbours and NeuralNet: multiplies each column of a Scaled matrix by its
    extra-trees importance to the `power`. Uses labels: put it in the model's pipeline.
    """

    power: float = 0.35

    def fit(self, x: Any, y: Any = None) -> Self:
        self.weights_ = (importances(x, y) * x.shape[1]) ** self.power
        return self

    def transform(self, x: Any) -> Any:
        return x @ sparse.diags(self.weights_, format="csr") if sparse.issparse(x) else x * self.weights_


class Components(Transformer):
    """PCA: appends `count` components to a DataFrame, or replaces a matrix with them. Label-free."""

    count: int = 8

    def fit(self, x: Any, y: Any = None) -> Self:
        self.scaled_ = self.model_ = None
        if isinstance(x, pd.DataFrame):
            if len(numbers_of(x)) < 2:
                return self
            self.scaled_ = Scaled().fit(x[numbers_of(x)])
        matrix = self._matrix(x)
        count = max(1, min(self.count, min(matrix.shape) - 1))
        self.model_ = (TruncatedSVD if sparse.issparse(matrix) else PCA)(count, random_state=0).fit(matrix)
        return self

    def transform(self, x: Any) -> Any:
        if self.model_ is None:
            return x
        components = self.model_.transform(self._matrix(x))
        if not isinstance(x, pd.DataFrame):
            return components
        return with_columns(x, {f"component {at}": column for at, column in enumerate(components.T)})

    def _matrix(self, x: Any) -> Any:
        return self.scaled_.transform(x[numbers_of(x)]) if self.scaled_ else x
