"""Stateless hyperparameter search with Optuna's TPE. The caller keeps the trials."""

from collections.abc import Mapping, Sequence
from typing import Any

# For each setting, a list of choices or a (low, high) range. A range above 0 is searched on a log scale.
Space = Mapping[str, list[Any] | tuple[float, float]]
Settings = dict[str, Any]
# Settings, and their loss.
Trial = tuple[Settings, float]

_RANDOM_TRIALS = 4


def suggest(space: Space, trials: Sequence[Trial], seed: int) -> Settings:
    """The settings to try next. Trials that lie outside the space are passed over."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    ranges = {name: _distribution(values) for name, values in space.items()}
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed % 2**32)
    study = optuna.create_study(sampler=sampler)
    for settings, loss in trials:
        try:
            known = restored(space, settings)
            places = {
                name: one.index(known[name]) if isinstance(one, list) else known[name] for name, one in space.items()
            }
            study.add_trial(optuna.trial.create_trial(params=places, distributions=ranges, value=loss))
        except (KeyError, ValueError):
            continue
    return {name: _value(space[name], drawn) for name, drawn in study.ask(ranges).params.items()}


def restored(space: Space, settings: Settings) -> Settings:
    """Settings as they were before JSON made lists of their tuples."""
    return {
        name: tuple(value) if isinstance(value, list) and tuple(value) in space.get(name, ()) else value
        for name, value in settings.items()
    }


def applied(arguments: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """`arguments` with the settings in them. A name such as `params.depth` is a key of the dictionary `params`."""
    changed = dict(arguments)
    for name, value in settings.items():
        outer, dot, inner = name.partition(".")
        changed[outer] = {**(changed.get(outer) or {}), inner: value} if dot else value
    return changed


def _distribution(values: list[Any] | tuple[float, float]) -> Any:
    from optuna import distributions

    if isinstance(values, list):
        return distributions.CategoricalDistribution(range(len(values)))
    low, high = values
    if isinstance(low, int) and isinstance(high, int):
        return distributions.IntDistribution(low, high, log=low > 0)
    return distributions.FloatDistribution(low, high, log=low > 0)


def _value(values: list[Any] | tuple[float, float], drawn: Any) -> Any:
    if isinstance(values, list):
        return values[drawn]
    # Two digits are all that matter, and read better in an experiment's file.
    return drawn if isinstance(drawn, int) else min(max(float(f"{drawn:.2g}"), values[0]), values[1])
