"""The forms of prediction. Only this package knows how a kind of task is read, checked, combined and written."""

from importlib import import_module

from autokg.contest.competition import Competition
from autokg.contest.forms.form import Form


def of(competition: Competition) -> Form:
    return import_module(f"{__name__}.{competition.traits.form}").FORM(competition)
