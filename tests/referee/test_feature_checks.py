"""The toolkit's checks, as an agent meets them."""

import samples

FEATURES = """
import pandas as pd
from autokg import toolkit as tk

def with_regions(train, test):
    regions = pd.DataFrame({"town": ["Ayr", "Bern", "Cádiz", "TOWN"], "region": [1, 2, 3, 4]})
    return train.merge(regions, how="left"), test.merge(regions, how="left")

def fit_predict(train, test, task):
    train, test = tk.checked(with_regions, train, test, task)
    return tk.fit_and_predict(tk.Booster(task, rounds=10), train, test, task)
"""


def test_a_join_that_multiplies_rows_fails_with_its_fix_and_the_mended_one_is_scored(box):
    samples.init(box, "--folds", "2")
    failed = box.json("experiment", "run", box.write("src/regions.py", FEATURES.replace("TOWN", "Ayr")), code=1)
    assert (failed["status"], failed["stage"]) == ("failed", "features")
    assert "with_regions: it turned 250 rows into" in failed["error"] and "keys that are unique" in failed["error"]
    assert box.json("experiment", "run", box.write("src/regions.py", FEATURES))["cv"] > 0.9
