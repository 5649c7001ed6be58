"""Writes a move out as an experiment that a person could have written, and can edit."""

import json

from autokg.agents.autopilot.recipe import Move, Shape

_WIDTH = 116


def written(move: Move, shape: Shape) -> str:
    arguments = "".join(f", {name}={_literal(value)}" for name, value in move.arguments.items() if name != "params")
    params = move.arguments.get("params")
    arguments += ", params=params" if params else ""
    model = f"tk.{move.model}(task{arguments})"
    lines = [_assignment("features", [f"tk.{step}" for step in move.features])]
    lines += [_dictionary("params", params)] if params else []
    lines.append(_assignment("model", [*(f"tk.{step}" for step in move.steps), model]))
    lines += [f"    model = tk.{wrapper}" for wrapper in move.wrappers]
    ordinal = ", ordinal=True" if shape.ordinal and not move.has("classifier_only") else ""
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


def _dictionary(name: str, values: dict[str, object]) -> str:
    items = [f"{json.dumps(key)}: {_literal(value)}" for key, value in values.items()]
    line = f"    {name} = {{{', '.join(items)}}}"
    return (
        line
        if len(line) <= _WIDTH
        else f"    {name} = {{\n" + "".join(f"        {item},\n" for item in items) + "    }"
    )


def _literal(value: object) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)
