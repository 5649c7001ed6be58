"""Reshaped: who wins, for every pair of teams. There is no train table, so past games become the train items.

Suits: tournament, team, matchup, season, seed, winner, wins, possible game, pair, brier
"""

import pandas as pd

from autokg.items import Items

score = "brier"


def prepare(raw, out):
    games = pd.read_csv(raw / "games.csv")
    # By their ids, as in the submission: the order of winner and loser would give the label away.
    train = pd.DataFrame({"season": games.season, "first": games[["winner", "loser"]].min(axis=1)})
    train["second"] = games[["winner", "loser"]].max(axis=1)
    train["first_wins"] = (train["first"] == games.winner).astype(int)
    test = pd.read_csv(raw / "sample_submission.csv").ID.str.split("_", expand=True).astype(int)
    test.columns = ["season", "first", "second"]
    # The games end before the test seasons, and so before each fold's. The seeds go on into them, and so into a fold's.
    shared = {raw / "games.csv": "season", raw / "seeds.csv": "season"}
    return Items(train, test, labels=["first_wins"], time="season", shared=shared)


def render(items, predictions):
    ids = items[["season", "first", "second"]].astype(str).agg("_".join, axis=1)
    return pd.DataFrame({"ID": ids, "Pred": predictions.first_wins})
