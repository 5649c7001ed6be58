"""An older gateway: several batches a day, the day before's labels with the first of them, and replies with ids."""

import pandas as pd
from kaggle_evaluation import core


class OwnGateway(core.Gateway):
    def __init__(self, data_paths=None):
        super().__init__(data_paths)
        self.set_response_timeout_seconds(60)

    def unpack_data_paths(self):
        self.test, self.lags = self.data_paths or ("/kaggle/input/shops/test.csv", "/kaggle/input/shops/lags.csv")

    def generate_data_batches(self):
        lags = pd.read_csv(self.lags)
        for (day, time), rows in pd.read_csv(self.test).groupby(["date_id", "time_id"]):
            yield (rows, None if time else lags[lags.date_id == day]), rows[["row_id"]]


def hidden(folder):
    return OwnGateway((f"{folder}/test.csv", f"{folder}/lags.csv"))
