"""What a metric file gets when it imports `kaggle_metric_utilities`, which exists only on Kaggle.

Kaggle hides some errors from participants. Here all are shown.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd


class ParticipantVisibleError(Exception):
    pass


class HostVisibleError(Exception):
    pass


def treat_as_participant_error(*_: object) -> bool:
    return True


def safe_call_score(metric_function: Callable[..., Any], solution: Any, submission: Any, **options: Any) -> Any:
    return metric_function(solution, submission, **options)


def verify_valid_probabilities(df: pd.DataFrame, df_name: str) -> None:
    values = df.to_numpy()
    if values.dtype.kind not in "biuf" or values.min() < 0 or values.max() > 1:
        raise ParticipantVisibleError(f"{df_name} holds values that are no probabilities")
    if not np.allclose(values.sum(axis=1), 1):
        raise ParticipantVisibleError(f"a row of {df_name} does not sum to 1")
