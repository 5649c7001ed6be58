"""Edits of the settings that wait for the user's approval, kept in .autokg/held.json.

A file cannot say who edited it. So during an agent call, only stricter limits and harmless keys apply at once.
"""

import json
import math
from contextlib import suppress
from dataclasses import asdict
from fnmatch import fnmatch
from typing import Any

from autokg.base import config, schema, statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.text import one_line
from autokg.base.workspace import Workspace

REMEDY = "If the edit was yours: autokg approve settings. If not: autokg reject settings"

# Limits, of which a lower figure is stricter and none is the loosest.
_CEILINGS = ("round.*", "rate_limiting.*", "agent.*_minutes", "api.max_steps", "api.retries", "api.stall_seconds",
             "kaggle.daily_submission_limit", "kaggle.gpu_hours", "experiment.timeout_minutes")  # fmt: skip
_FLOORS = ("kaggle.reserved_submissions", "approval.plan", "agent.closed_book", "audit.long_fold_minutes")
_HARMLESS = ("kaggle.research_every_hours", "memory.retrieval", "memory.cases", "memory.min_similarity",
             "memory.mmr_lambda", "memory.*_budget", "experiment.fill_idle_cores")  # fmt: skip
_SUBMITTING = ("never", "ask", "auto")


def changes(before: Workspace, after: Workspace) -> tuple[Json, Json]:
    """The new values by their dotted keys: those that may apply, and those to hold. Raises UserError for a bad file."""
    old, new, explicit = flat(before), flat(after), written(after)
    free: Json = {}
    to_hold: Json = {}
    for key, value in new.items():
        if value != old[key]:
            section, _, name = key.partition(".")
            # A key that is absent may have been lost when an agent overwrote the file, so its default is held.
            is_free = name in explicit.get(section, {}) and _is_harmless(key, old[key], value)
            (free if is_free else to_hold)[key] = value
    return free, to_hold


def flat(workspace: Workspace) -> Json:
    sections = asdict(config.as_written(workspace))
    return {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}


def written(workspace: Workspace) -> Json:
    return schema.read_edited(workspace.config) if workspace.config.exists() else {}


def merged(settings: Json, values: Json) -> Json:
    for key, value in values.items():
        section, _, name = key.partition(".")
        settings = {**settings, section: {**settings.get(section, {}), name: value}}
    return settings


def read(workspace: Workspace) -> Json:
    with suppress(UserError, TypeError, ValueError):
        return dict(statefile.read(workspace.state / "held.json", {}).get("settings", {}))
    return {}


def write(workspace: Workspace, values: Json) -> None:
    statefile.write(workspace.state / "held.json", {"settings": values})


def words(values: Json) -> str:
    return ", ".join(f"{key} = {one_line(json.dumps(value, ensure_ascii=False), 120)}" for key, value in values.items())


def _is_harmless(key: str, old: Any, new: Any) -> bool:
    if key == "kaggle.submit":
        return _SUBMITTING.index(new) < _SUBMITTING.index(old)
    if any(fnmatch(key, pattern) for pattern in _CEILINGS):
        return new is not None and new < (math.inf if old is None else old)
    return new > old if key in _FLOORS else any(fnmatch(key, pattern) for pattern in _HARMLESS)
