"""The memory's settings: their types, defaults and meaning."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from cbr.errors import CbrError


@dataclass
class Settings:
    # Off: nothing from memory, starter cases included, reaches a prompt or autopilot. Results are still stored.
    retrieval: bool = True
    # Whether the starter cases that come with autokg are used.
    starter: bool = True
    # The names of competitions whose cases and failures are not used, starter cases included.
    leave_out: list[str] = field(default_factory=list)
    # Whether autopilot tries the code that won in the user's other workspaces.
    run_code: bool = True
    # How many cases are retrieved, and how similar they must be.
    cases: int = 2
    min_similarity: float = 0.5
    # Maximal marginal relevance: 1 ranks by relevance alone, and less favours cases that differ from each other.
    mmr_lambda: float = 0.7
    # Code this similar to a case of the same task is a duplicate.
    duplicate_similarity: float = 0.92
    # Characters in a prompt. What is stored is never cut.
    summary_budget: int = 3000
    code_budget: int = 12000
    failure_budget: int = 2500
    knowledge_budget: int = 4000
    # `local`, or the name of a Google embedding model, such as gemini-embedding-001.
    embedder: str = "local"

    def __post_init__(self) -> None:
        for name in ("min_similarity", "mmr_lambda", "duplicate_similarity"):
            if not 0 <= getattr(self, name) <= 1:
                raise CbrError(f"memory.{name} should be from 0 to 1, not {getattr(self, name)}.", "Correct it.")

    @property
    def injects(self) -> bool:
        """Whether retrieval is on, in the settings and in the environment."""
        return self.retrieval and not _is_set("CBR_DISABLE_RETRIEVAL")

    @property
    def uses_starter(self) -> bool:
        return self.injects and self.starter and not _is_set("CBR_DISABLE_STARTER")


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")


def default_home() -> Path:
    return Path(os.environ.get("AUTOKG_HOME") or "~/.local/share/autokg").expanduser()
