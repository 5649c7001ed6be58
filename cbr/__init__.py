"""Case-based memory: what worked and what failed, kept across competitions. docs/memory.md is the manual."""

from cbr.cases import Advice, Case, Decision, Experiment, Match, Outcome, Placing, Problem, Verdict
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
    "default_home",
    "next_problem",
]
