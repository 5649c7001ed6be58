"""A cache, with size budgets, of the report's expensive parts: experiments' code and rounds' notes."""

import math
from collections.abc import Callable, Iterable

from autokg.base.statefile import stamp
from autokg.views.report.markup import Html


class Fragments:
    """A page holds about `most` characters of fragments, of which about `most_new` are newly rendered.

    The caller asks for the most important first. A fragment is rendered again when one of its files has changed.
    """

    def __init__(self, most: float, most_new: float = math.inf) -> None:
        self._most, self._most_new = most, most_new
        self._kept: dict[object, Html] = {}
        self.begin()

    def begin(self) -> None:
        """Start a page, evicting the fragments that the last one did not use."""
        self._earlier, self._kept = self._kept, {}
        self._budget, self._new_budget = self._most, self._most_new

    def get(self, folder: str, files: Iterable[str], make: Callable[[], Html]) -> Html | None:
        """The fragment, or None once the budget is spent."""
        if self._budget <= 0:
            return None
        key = folder, *(stamp(f"{folder}/{name}") for name in files)
        fragment = self._earlier.get(key)
        if fragment is None:
            if self._new_budget <= 0:
                return None
            fragment = make()
            self._new_budget -= len(fragment)
        self._kept[key] = fragment
        self._budget -= len(fragment)
        return fragment
