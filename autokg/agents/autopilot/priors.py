"""The measured gains, costs and first settings of the moves for tables. benchmarks/moves.py fits them."""

import json
from pathlib import Path

from autokg.base.statefile import Json

# By a move's name: its `gain`, its `cost` over the baseline's, and any `settings` that beat its own.
Priors = dict[str, Json]

PATH = Path(__file__).with_suffix(".json")
PRIORS: Priors = json.loads(PATH.read_text())
