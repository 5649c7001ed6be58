"""Writes a move out as an experiment that a person could have written, and can edit."""

import json

from autokg.agents.autopilot.recipe import Move, TaskProfile

_WIDTH = 116
# With `fit` and `predict` apart, the weights are saved, and an export need not train again.
_SPLIT = '''"""{hypothesis}"""

from autokg import toolkit as tk


def fit(train, task):
    return tk.{part}(task{arguments}).fit(train)


def predict(model, test, task):
    return model.predict(test)
'''
_UPDATE = "\n\ndef update(model, revealed, task):\n    return model.update(revealed)\n"


def written(move: Move, profile: TaskProfile) -> str:
    arguments = "".join(f", {name}={_literal(value)}" for name, value in move.arguments.items() if name != "params")
    if (is_fed := move.model == "Online") or move.has("finetunes"):
        return _SPLIT.format(hypothesis=move.hypothesis, part=move.model, arguments=arguments) + _UPDATE * is_fed
    params = move.arguments.get("params")
    arguments += ", params=params" if params else ""
    lines = [_pipeline("features", [f"tk.{step}" for step in move.features])] if move.features else []
    if params:
        lines.append(_wrapped("params = {", [f"{_literal(key)}: {_literal(one)}" for key, one in params.items()], "}"))
    if profile.opaque:
        lines.append(f"    return tk.{move.model}(train, test, task{', features' * bool(move.features)}{arguments})")
    else:
        lines.append(_pipeline("model", [*(f"tk.{step}" for step in move.steps), f"tk.{move.model}(task{arguments})"]))
        lines += [f"    model = tk.{wrapper}" for wrapper in move.wrappers]
        ordinal = ", ordinal=True" if profile.ordinal and not move.has("classifier_only") else ""
        sample = f", rows={move.rows}" if move.rows else ""
        lines.append(f"    return tk.fit_and_predict(model, train, test, task, features{ordinal}{sample})")
    body = "\n".join(lines)
    imports = "from sklearn.pipeline import make_pipeline\n\n" if "make_pipeline" in body else ""
    # On a sample, predicting the test rows in every fold would take longer than the fits.
    refit = '\nTEST_PREDICTIONS = "refit"\n' if move.has("decides") or move.rows or profile.refits else ""
    return (
        f'"""{move.hypothesis}"""\n\n{imports}from autokg import toolkit as tk\n{refit}\n\n'
        f"def fit_predict(train, test, task):\n{body}\n"
    )


def _pipeline(name: str, steps: list[str]) -> str:
    return f"    {name} = {steps[0]}" if len(steps) == 1 else _wrapped(f"{name} = make_pipeline(", steps, ")")


def _wrapped(opening: str, items: list[str], closing: str) -> str:
    """One line if that fits, and otherwise a line for each item."""
    if len(line := f"    {opening}{', '.join(items)}{closing}") <= _WIDTH:
        return line
    return "\n".join([f"    {opening}", *(f"        {item}," for item in items), f"    {closing}"])


def _literal(value: object) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)
