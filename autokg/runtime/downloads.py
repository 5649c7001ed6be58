"""Whether packages and pretrained models may be downloaded, and the error for one that cannot be had."""

import os
from collections.abc import Callable

from autokg.base.errors import UserError

# Is told, in a few words, what a download is doing.
Report = Callable[[str], object]

# The error of an experiment that lacks a download starts with this, and then names what it lacks.
UNAVAILABLE = "could not get"
TURNED_OFF = "downloads are turned off (experiment.downloads, or AUTOKG_DOWNLOADS)"

_VARIABLE = "AUTOKG_DOWNLOADS"
_AS_STARTED = os.environ.get(_VARIABLE, "")


class Unavailable(UserError):
    def __init__(self, what: str, reason: str, remedy: str) -> None:
        super().__init__(f"{UNAVAILABLE} {what}: {reason.rstrip('.')}.", remedy)


def are_allowed() -> bool:
    return os.environ.get(_VARIABLE, "").lower() not in ("off", "0", "false", "no")


def apply(setting: bool) -> None:
    """Passes `experiment.downloads` on to the processes that this one starts."""
    os.environ[_VARIABLE] = _AS_STARTED if setting else "off"
