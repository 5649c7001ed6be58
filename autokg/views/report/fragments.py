"""The dear parts of the page, an experiment's code and a round's notes: kept between refreshes, and rationed."""

import math
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from autokg.views.report.markup import Html


class Fragments:
    """A page holds about `most` characters of these, and makes about `most_new` of them anew.

    The caller asks for the most important first. A fragment is made again when one of its files has changed.
    """

    def __init__(self, most: float, most_new: float = math.inf) -> None:
        self._most, self._most_new = most, most_new
        self._kept: dict[object, Html] = {}
        self.begin()

    def begin(self) -> None:
        """Start a page. What the last one did not use is forgotten."""
        self._earlier, self._kept = self._kept, {}
        self._room, self._new_room = self._most, self._most_new

    def get(self, folder: str, files: Iterable[str], make: Callable[[], Html]) -> Html | None:
        """None once the ration is used up."""
        if self._room <= 0:
            return None
        key = folder, *(_stamp(f"{folder}/{name}") for name in files)
        fragment = self._earlier.get(key)
        if fragment is None:
            if self._new_room <= 0:
                return None
            fragment = make()
            self._new_room -= len(fragment)
        self._kept[key] = fragment
        self._room -= len(fragment)
        return fragment


def _stamp(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_size
    return None
