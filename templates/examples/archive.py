"""Unscored: the submission is an archive of code, such as a game agent. A prediction is a dictionary of its files.

Suits: agent, game, opponent, episode, simulation, environment, bot, main.py, tar.gz, skill rating
"""

from autokg.items import Items

SUBMISSION = "submission.tar.gz"
# Of the board's scores.
DIRECTION = "maximize"


def prepare(raw, out):
    return Items(shared=[raw / "rules.json"])


def blank(item):
    return {"main.py": "def agent(observation, configuration):\n    return 0\n"}


def render(items, predictions):
    return predictions[0]
