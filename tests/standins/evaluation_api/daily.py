"""A newer gateway: one row a day, which holds the day before's label, and a bare number as the reply."""

from pathlib import Path

import pandas as pd
from kaggle_evaluation import core


class OwnGateway(core.Gateway):
    def __init__(self, data_paths=None):
        super().__init__(data_paths)
        self.target_column_name = "prediction"
        self.set_response_timeout_seconds(60 * 5)

    def unpack_data_paths(self):
        self.folder = Path(self.data_paths[0]) if self.data_paths else Path(__file__).parent.parent

    def generate_data_batches(self):
        test = pd.read_csv(self.folder / "test.csv")
        for _, rows in test.groupby(test.columns[0]):
            yield (rows,), rows.iloc[:, :1]
