"""What in a competition's files deserves a second look."""

import numpy as np

from autokg.base.text import counted, listing
from autokg.contest.dataset import Dataset
from autokg.contest.sources import Sources


def find(data: Dataset, tables: Sources) -> list[str]:
    competition, found = data.competition, []
    if dropped := len(tables.train) - len(data.train):
        found.append(f"Left out of training, for a missing target: {counted(dropped, 'row')}.")
    known = {competition.id_column, *competition.columns, *competition.targets}
    if unused := [name for name in tables.test.columns if name not in known and not name.startswith("Unnamed: ")]:
        found.append(f"Not used, since only the test table has it: {listing(unused)}.")
    if given := [name for name in competition.targets if name in tables.test.columns]:
        found.append(f"The test table has the target {listing(given)}, which is not used.")
    if tables.sample is not None and len(tables.sample) != len(tables.test):
        found.append(f"The sample has {counted(len(tables.sample), 'row')}; entries will have one for each test row.")
    if data.truth.ndim == 1 and (lone := np.flatnonzero(np.bincount(data.truth, minlength=competition.width) < 2)).size:
        found.append(f"Too few train rows to learn the class {listing(competition.classes[at] for at in lone)}.")
    return found
