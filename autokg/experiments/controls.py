"""What the user has decided about the entry: exclusions, a pin and a post-processing step. Kept in controls.json.

Each decision has its time, and one that is undone stays with no value, so that two clones' files can be merged.
"""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass, field

from autokg.base import statefile
from autokg.base.errors import UserError
from autokg.base.statefile import Json
from autokg.base.workspace import Workspace
from autokg.experiments import ledger
from autokg.experiments.record import Summary, name_of

EXCLUDE, PIN, POSTPROCESS = "exclude ", "pin", "postprocess"


@dataclass(frozen=True)
class Controls:
    decisions: dict[str, Json] = field(default_factory=dict)

    @classmethod
    def load(cls, workspace: Workspace) -> "Controls":
        stored = statefile.read_trusted(workspace.controls, {}).get("decisions", {})
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            return cls({key: {"at": float(one["at"]), "value": one["value"] and dict(one["value"])}
                        for key, one in stored.items()})  # fmt: skip
        raise UserError(f"{workspace.controls} is malformed.", "Restore it, or remove it to undo all that it held.")

    def save(self, workspace: Workspace) -> None:
        statefile.write(workspace.controls, {"decisions": self.decisions})

    def having(self, changes: dict[str, Json | None]) -> "Controls":
        return Controls(self.decisions | {key: {"at": time.time(), "value": one} for key, one in changes.items()})

    @property
    def in_force(self) -> dict[str, Json]:
        return {key: one["value"] for key, one in self.decisions.items() if one["value"]}

    @property
    def digest(self) -> str | None:
        text = json.dumps(self.in_force, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16] if self.in_force else None

    @property
    def excluded(self) -> dict[str, str]:
        """The reason for each id, which may be empty."""
        named = {key: one for key, one in self.in_force.items() if key.startswith(EXCLUDE)}
        return {key.removeprefix(EXCLUDE): one.get("reason", "") for key, one in named.items()}

    @property
    def pin(self) -> Json | None:
        """Its `weights` and, unless the user gave those, the `id`, `hash`, `file`, `stack` and `cv` of its entry."""
        return self.in_force.get(PIN)

    @property
    def pinned(self) -> set[str]:
        return set(self.pin["weights"]) if self.pin else set()

    @property
    def step(self) -> Json | None:
        """The post-processing file's `name` and `source`."""
        return self.in_force.get(POSTPROCESS)

    def barred(self, workspace: Workspace, rows: list[Summary]) -> set[str]:
        """The excluded experiments, other runs of their very code, their tuning trials, and stacks on any of those."""
        found = {run for identity in self.excluded for run in (identity, *runs_of(workspace, identity, rows))}
        found |= {row.id for row in rows if row.filler and row.parent in found and row.audit != "trusted"}
        while more := {row.id for row in rows if found.intersection(row.stacked_on or ())} - found:
            found |= more
        return found


def runs_of(workspace: Workspace, identity: str, rows: list[Summary]) -> list[str]:
    """Those of `rows` that ran the same code under the same name, as reruns after a change of the task do."""

    def code(one: str) -> object:
        with suppress(UserError):
            if (record := ledger.record(workspace, one)).source and not record.imported:
                return record.source, record.added_tables
        return one

    own = code(identity)
    return [row.id for row in rows if name_of(row.id) == name_of(identity) and code(row.id) == own]


def allowed(workspace: Workspace, rows: list[Summary]) -> list[Summary]:
    """Those of `rows` that may be in the entry."""
    barred = Controls.load(workspace).barred(workspace, ledger.rows(workspace))
    return [row for row in rows if row.id not in barred]
