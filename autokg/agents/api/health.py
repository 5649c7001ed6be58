"""How each model has fared lately, shared by all workspaces, so that a call does not begin with one that is down."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from autokg.agents.api.models import Model
from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.workspace import home

_HALF_LIFE_SECONDS = 15 * 60
# A model keeps its place while its penalty is below 1: one failure costs it a half-life, and many an hour.
_FAILURE, _MOST = 2, 16


def ranked(models: list[Model]) -> list[Model]:
    """The healthiest first, and equals in the order given."""
    table = _read()
    return sorted(models, key=lambda model: int(_penalty(table.get(model.label))))


def resting_until(model: Model) -> float | None:
    """The end of a delay that the model's server asked for, if that is still to come."""
    until = _read().get(model.label, {}).get("until", 0)
    return until if until > time.time() else None


def failed(model: Model, until: float | None) -> None:
    """A failure with a known end costs no place once that has passed."""
    _record(model, lambda penalty: penalty if until else min(penalty + _FAILURE, _MOST), until or 0)


def answered(model: Model) -> None:
    if model.label in _read():
        _record(model, lambda penalty: penalty / 2, 0)


def _record(model: Model, change: Callable[[float], float], until: float) -> None:
    # Health is only advice, and no reason to fail a call.
    with suppress(OSError), statefile.locked(_path().with_suffix(".lock")):
        table, now = _read(), time.time()
        table[model.label] = {"penalty": change(_penalty(table.get(model.label))), "at": now, "until": until}
        kept = {label: entry for label, entry in table.items() if _penalty(entry) > 0.1 or entry["until"] > now}
        statefile.write(_path(), {"models": kept})


def _penalty(entry: dict[str, float] | None) -> float:
    return entry["penalty"] * 0.5 ** (max(0, time.time() - entry["at"]) / _HALF_LIFE_SECONDS) if entry else 0


def _read() -> dict[str, dict[str, float]]:
    try:
        table = statefile.read(_path(), {}).get("models", {})
        return {label: {key: float(table[label][key]) for key in ("penalty", "at", "until")} for label in table}
    except (UserError, OSError, LookupError, TypeError, ValueError):
        return {}


def _path() -> Path:
    return home() / "api_health.json"
