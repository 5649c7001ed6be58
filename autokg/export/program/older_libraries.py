"""Compatibility shims for the older pandas, LightGBM and scikit-learn of Kaggle's image."""

import importlib.metadata
import re
import warnings
from typing import Any

import pandas as pd


def adapt() -> None:
    if _is_before("pandas", 3, 0):
        pd.set_option("mode.copy_on_write", True)
        pd.set_option("future.infer_string", True)
        # They announce pandas 3, for which this code was written.
        warnings.filterwarnings("ignore", category=FutureWarning, module=r"autokg\.")
    if _is_before("pandas", 2, 3):
        _name_the_string_dtype()
    if _is_before("lightgbm", 4, 6):
        _keep_categories_of_subsets()
    if _is_before("scikit-learn", 1, 8):
        _read_newer_logistic_regressions()


def _is_before(package: str, major: int, minor: int) -> bool:
    try:
        version = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return False
    return [int(number) for number in re.findall(r"\d+", version)[:2]] < [major, minor]


def _name_the_string_dtype() -> None:
    """Maps "str" to the string dtype of pandas 3. In 2.2 it means object, and turns a missing value into "nan"."""
    by_name = pd.StringDtype.construct_from_string

    def construct_from_string(cls: Any, string: str) -> Any:
        return cls("pyarrow_numpy") if isinstance(string, str) and string == "str" else by_name(string)

    pd.StringDtype.construct_from_string = classmethod(construct_from_string)


def _read_newer_logistic_regressions() -> None:
    """A model that 1.8 or later has saved lacks this setting, and was fitted as its last default says."""
    from sklearn.linear_model import LogisticRegression

    LogisticRegression.multi_class = "deprecated"


def _keep_categories_of_subsets() -> None:
    """`train` resets a Dataset's categories to "auto", which a subset answers with an error."""
    import lightgbm

    dataset: Any = lightgbm.Dataset
    change = dataset.set_categorical_feature

    def set_categorical_feature(self: Any, categorical_feature: Any) -> Any:
        is_default = isinstance(categorical_feature, str) and categorical_feature == "auto"
        return self if is_default else change(self, categorical_feature)

    dataset.set_categorical_feature = set_categorical_feature
