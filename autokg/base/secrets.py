"""Keeps keys out of the environments of agents and experiments, and out of what is written down."""

import os
import re
from collections.abc import Callable, Collection
from contextlib import suppress

from autokg.base import kaggle_login
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace

OF_A_CALL = ("AUTOKG_ROLE", "AUTOKG_ROUND", "AUTOKG_PHASE", "AUTOKG_DEADLINE")

_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SHORTEST_SECRET = 8


def environment_without_secrets(keep: Collection[str] = ()) -> dict[str, str]:
    """This process's environment less its secrets. `keep` makes exceptions, though never for Kaggle."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("KAGGLE_") and (name in keep or not _SECRET_NAME.search(name))
    }


def environment_for_experiments(workspace: Workspace) -> dict[str, str]:
    """It has no keys, whatever the config has named them, and nothing of an agent's call."""
    from autokg.base import config

    withheld = set(OF_A_CALL)
    with suppress(UserError):
        withheld.update(filter(None, (model.key_env for model in config.load(workspace).api.models.values())))
    return {name: value for name, value in environment_without_secrets().items() if name not in withheld}


def redactor() -> Callable[[str], str]:
    """A function that replaces the value of each secret variable with its name, and a stored Kaggle login too."""
    stored = (secret for login in kaggle_login.logins() for secret in login.secrets)
    known = {secret: "[Kaggle login]" for secret in stored if len(secret) >= _SHORTEST_SECRET}
    known |= {
        value: f"[{name}]"
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST_SECRET and _SECRET_NAME.search(name)
    }
    if not known:
        return str
    pattern = re.compile("|".join(map(re.escape, sorted(known, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda found: known[found[0]], text)
