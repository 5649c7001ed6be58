"""Sums tokens and cost by model, and reports them continually, since a call may be killed at any moment."""

from autokg.agents.api.events import Events
from autokg.agents.api.models import Model
from autokg.agents.contract import Usage
from autokg.base.config import Price


class Meter:
    def __init__(self, events: Events) -> None:
        self._events = events
        self._totals: dict[str, Usage] = {}

    @property
    def known_cost(self) -> float:
        return sum(total.cost or 0 for total in self._totals.values())

    def show(self, model: Model, used: Usage) -> Usage:
        """Report the running total, including a reply that is still streaming."""
        before = self._totals.get(model.name, Usage(model.name, cost=0))
        total = before.plus_tokens(used)
        if model.price and before.cost is not None:
            total.cost = before.cost + _cost(used, model.price)
        self._events.usage(total)
        return total

    def add(self, model: Model, used: Usage) -> None:
        self._totals[model.name] = self.show(model, used)


def _cost(used: Usage, price: Price) -> float:
    return (
        used.input_tokens * price.input
        + used.output_tokens * price.output
        + used.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
        + used.cache_write_tokens * (price.input if price.cache_write is None else price.cache_write)
    ) / 1e6
