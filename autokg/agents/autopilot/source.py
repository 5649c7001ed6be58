"""Writes a move out as an experiment that a person could have written, and can edit."""

import json

from autokg.agents.autopilot.moves import Move, Shape

_WIDTH = 116


def written(move: Move, shape: Shape) -> str:
    arguments = "".join(f", {name}={_literal(value)}" for name, value in move.arguments.items())
    model = f"tk.{move.model}(task{arguments})"
    lines = [_assignment("features", [f"tk.{step}" for step in move.features])]
    if move.base:
        lines += [f"    trees = {model}"]
        model = f"tk.Residuals({move.base}, trees)"
    lines.append(_assignment("model", [*(f"tk.{step}" for step in move.steps), model]))
    ordinal = ", ordinal=True" if shape.ordinal and move.model != "NaiveBayes" else ""
    body = "\n".join([*lines, f"    return tk.fit_and_predict(model, train, test, task, features{ordinal})"])
    imports = "from sklearn.pipeline import make_pipeline\n\n" if "make_pipeline" in body else ""
    return (
        f'"""{move.hypothesis}"""\n\n{imports}from autokg import toolkit as tk\n\n\n'
        f"def fit_predict(train, test, task):\n{body}\n"
    )


def _assignment(name: str, steps: list[str]) -> str:
    line = f"    {name} = " + (steps[0] if len(steps) == 1 else f"make_pipeline({', '.join(steps)})")
    if len(line) <= _WIDTH or len(steps) == 1:
        return line
    return f"    {name} = make_pipeline(\n" + "".join(f"        {step},\n" for step in steps) + "    )"


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)}: {_literal(item)}" for name, item in value.items()) + "}"
    return repr(value)
