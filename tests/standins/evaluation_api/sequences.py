"""A gateway that sends each sequence's rows, in any order, and wants a class."""

import pandas as pd
from kaggle_evaluation import core


class OwnGateway(core.Gateway):
    def __init__(self, data_paths=None):
        super().__init__(data_paths)
        self.target_column_name = "gesture"
        self.set_response_timeout_seconds(30 * 60)

    def unpack_data_paths(self):
        (self.test,) = self.data_paths or ("/kaggle/input/competitions/gestures/test.csv",)

    def generate_data_batches(self):
        for _, rows in reversed(list(pd.read_csv(self.test).groupby("sequence_id"))):
            yield (rows,), rows[["sequence_id"]][:1]
