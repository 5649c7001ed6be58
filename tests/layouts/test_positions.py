"""A row for each position of a sequence, however the sequences and the rows are written."""

import numpy as np
import pandas as pd
import pytest
from reshaped_downloads import entry, positions_of, save, strands, strands_as_json
from samples import understood
from toolkit_tasks import first_fold

from autokg import toolkit as tk

TABLE = strands()
TRAIN, TEST = TABLE[:45], TABLE[45:].drop(columns="rate")


def test_only_measured_positions_and_scored_columns_are_trained_on(tmp_path):
    data = understood(strands_as_json(tmp_path / "download"))
    found = data.competition
    assert (found.targets, found.validation.column, list(found.train_only)) == (["rate"], "id", ["spare"])
    assert data.train.rate.tolist() == [rate for rates in TRAIN.rate for rate in rates[:-2]]
    assert "".join(data.test.letters) == "".join(TEST.letters) and "heat" in found.columns
    written = entry(data, data.test.position)
    assert list(written) == ["id_at", "spare", "rate"] and set(written.spare) == {"0"}
    assert written.id_at.str.split("_").str[-1].astype(float).equals(written.rate.astype(float))

    train, test, task, _ = first_fold(data, tmp_path)
    assert not set(train["id"]) & set(test["id"])
    made = tk.Windows(task, width=2).fit_transform(train)
    rate = (made["letters -1"] == "A") + 2 * (made["shape: letters of the partner of +0"] == "G")
    assert rate.tolist() == train.rate.tolist() and "id" not in made
    # The unmeasured end is seen, and the next sequence is not.
    last = made[made["to the end"] == 3]
    assert len(last) == train["id"].nunique() and last["letters +2"].notna().all()
    assert made.loc[train.position == 0, "letters -1"].isna().all()


@pytest.mark.parametrize("spelling", ["literal", "spaced", "apart"])
def test_labels_in_a_csv_file(tmp_path, spelling):
    rows, own = positions_of(TEST, first=1), positions_of(TRAIN, first=1)
    sample = pd.DataFrame({"row": rows.id + "-pos" + rows["at"].astype(str), "rate": 0.0})
    labels = pd.DataFrame({"row": own.id + "-pos" + own["at"].astype(str), "rate": np.concatenate(TRAIN.rate)})
    tables = {
        "literal": {"train": TRAIN},
        "spaced": {"train": TRAIN.assign(rate=[" ".join(map(str, rates)) for rates in TRAIN.rate])},
        "apart": {"train_sequences": TRAIN.drop(columns="rate"), "train_labels": labels},
    }[spelling]
    data = understood(save(tmp_path / "download", "Scored by MAE.", test=TEST, sample_submission=sample, **tables))
    assert data.train.rate.tolist() == labels.rate.tolist() and "".join(data.train.letters) == "".join(TRAIN.letters)
    assert entry(data, data.test.position).row.tolist() == sample.row.tolist()


def test_a_class_for_each_word_with_the_position_in_a_column_and_numbers_that_both_tables_use(tmp_path):
    table = pd.DataFrame({"id": TABLE.index % 45, "words": TABLE.letters.map(" ".join).str.replace("A", "an")})
    tags = TABLE["shape"].map(lambda shape: " ".join({".": "out", "(": "begin", ")": "end"}[one] for one in shape))
    sample = positions_of(TEST.assign(id=range(15))).set_axis(["sentence", "word"], axis=1).assign(tag="out")
    folder = save(tmp_path / "download", train=table.assign(tags=tags)[:45], test=table[45:], sample_submission=sample)
    data = understood(folder)
    assert (data.competition.metric, data.competition.classes) == ("accuracy", ["begin", "end", "out"])
    assert data.test.words.tolist() == " ".join(table.words[45:]).split()
    assert entry(data, [[0, 1, 0]] * len(sample)).equals(sample.assign(tag="end").astype(str))
