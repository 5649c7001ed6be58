"""Each model's recent failures, shared by all workspaces, so that a call does not start with a model that is down."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autokg.agents.api.models import Model
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import home

_HALF_LIFE_SECONDS = 15 * 60
# A model keeps its rank while its penalty is below 1: one failure demotes it for a half-life, and many for an hour.
_FAILURE_PENALTY, _MAX_PENALTY = 2, 16


def ranked(models: list[Model]) -> list[Model]:
    """Sort the healthiest first, keeping the given order among equals."""
    table = _read()
    return sorted(models, key=lambda model: int(_penalty(table.get(model.label))))


def limited_until(model: Model) -> float | None:
    """The end of a delay that the model's server asked for, if it has not passed."""
    until = _read().get(model.label, {}).get("until", 0)
    return until if until > time.time() else None


def failed(model: Model, until: float | None) -> None:
    """Record a failure. One with a known end adds no penalty."""
    _record(model, lambda penalty: penalty if until else min(penalty + _FAILURE_PENALTY, _MAX_PENALTY), until or 0)


def answered(model: Model) -> None:
    if model.label in _read():
        _record(model, lambda penalty: penalty / 2, 0)


def _record(model: Model, change: Callable[[float], float], until: float) -> None:
    # Health is advisory, so an error here must not fail a call.
    with suppress(OSError), statefile.locked(path().with_suffix(".lock")):
        table, now = _read(), time.time()
        table[model.label] = {"penalty": change(_penalty(table.get(model.label))), "at": now, "until": until}
        kept = {label: entry for label, entry in table.items() if _penalty(entry) > 0.1 or entry["until"] > now}
        statefile.write(path(), {"models": kept})


def _penalty(entry: dict[str, float] | None) -> float:
    return entry["penalty"] * 0.5 ** (max(0, time.time() - entry["at"]) / _HALF_LIFE_SECONDS) if entry else 0


def _read() -> dict[str, dict[str, float]]:
    try:
        table = statefile.read(path(), {}).get("models", {})
        return {label: {key: float(table[label][key]) for key in ("penalty", "at", "until")} for label in table}
    except (UserError, OSError, LookupError, TypeError, ValueError):
        return {}


def path() -> Path:
    return home() / "api_health.json"
