"""Case-based memory: what worked and what failed, kept across competitions. docs/memory.md is the manual."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cbr.cases import Advice, Case, Context, Decision, Experiment, Match, Outcome, Placing, Problem, Verdict, Winner
    from cbr.curriculum import next_problem
    from cbr.errors import CbrError
    from cbr.knowledge import CATEGORIES, Finding, Knowledge
    from cbr.memory import Memory
    from cbr.settings import Settings, default_home

__all__ = [
    "CATEGORIES",
    "Advice",
    "Case",
    "CbrError",
    "Context",
    "Decision",
    "Experiment",
    "Finding",
    "Knowledge",
    "Match",
    "Memory",
    "Outcome",
    "Placing",
    "Problem",
    "Settings",
    "Verdict",
    "Winner",
    "default_home",
    "next_problem",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports on first use, lightest first: every step of the loop reads Settings, and few need the rest."""
        for module in ("settings", "cases", "curriculum", "knowledge", "memory") if name in __all__ else ():
            if found := getattr(import_module(f"cbr.{module}"), name, None):
                return found
        raise AttributeError(f"module 'cbr' has no attribute {name!r}")
