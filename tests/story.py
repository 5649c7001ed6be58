"""Writes the files of a long run, without the training."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from autokg.base import statefile
from autokg.contest.competition import Competition

BEGAN = datetime(2026, 3, 1, 20, tzinfo=UTC)
NAMES = ("booster", "linear", "neural_net", "deck_and_group", "target_encoding")
PLAN = """# Plan for round {number}

## Hypotheses

1. **{name}**: groups that travel together share a fate, so `size` should help.
2. Slower learning, with *more* trees.

| idea | cost |
|---|--:|
| group size | 2 min |
"""


def write(path, content):
    """As the state files are, but without waiting for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps({"version": 1, **content}))


def experiment(workspace, number, cv, *, name="booster", parent=None, code=None, **fields):
    """Returns its result. A `cv` of None is a failure."""
    identity, spread = f"{number:04d}-{name}", random.Random(number)
    result = {
        "id": identity, "name": name, "status": "failed" if cv is None else "scored", "round": (number + 2) // 4,
        "parent": parent, "hypothesis": f"Idea {number} should help.", "cv": cv, "se": cv and 0.004, "seconds": 95.0,
        "hash": Competition.load(workspace).hash, "error": "KeyError: 'Cabin'" if cv is None else None,
        "finished": (BEGAN + timedelta(minutes=5 * number)).isoformat(), "fold_scores": [cv] * 5,
        "left_out": [(cv or 0) + spread.gauss(0, 0.0003) for _ in range(10)], **fields,
    }  # fmt: skip
    write(workspace.models / identity / "result.json", result)
    write(workspace.models / identity / "experiment.py", code or f"RATE = {number}\n")
    (workspace.state / "ledger.json").unlink(missing_ok=True)
    return result


def enter(workspace, cv, weights, name="blend-0001"):
    entry = {"id": name, "weights": weights, "cv": cv, "se": 0.004, "left_out": [cv] * 10, "file": "", "considered": ""}
    write(workspace.state / "entry.json", {**entry, "hash": Competition.load(workspace).hash})


def set_metric(workspace, metric):
    replace(Competition.load(workspace), metric=metric).save(workspace)


def night(workspace, count=40, lines=12):
    """Rounds of four experiments that gain less and less, with failures, a blend, submissions and a bill."""
    rng, sign = random.Random(0), Competition.load(workspace).scoring.sign
    scored, history, sent, usage = [], [], [], []
    for number in range(1, count + 1):
        name = rng.choice(NAMES)
        parent = rng.choice(scored[-4:]) if scored and rng.random() < 0.85 else None
        cv = 0.6 + sign * (0.04 * (1 - 1 / (1 + number / 8)) - abs(rng.gauss(0, 0.007)))
        cv = None if number % 9 == 0 else 0.6 - sign * 0.3 if number == 14 else cv
        gain = {"gain": sign * (cv - parent["cv"]), "gain_se": 0.002} if cv and parent else {}
        steps = (
            f'    train["f{at}"] = train["x"].mul({number if at % 20 == 3 else 2})  # step\n' for at in range(lines)
        )
        code = f'"""Idea {number} should help."""\n\n\ndef fit_predict(train, test, task):\n{"".join(steps)}'
        result = experiment(workspace, number, cv, name=name, parent=parent and parent["id"], code=code, **gain)
        scored += [result] if cv else []
        if number % 4 == 1 or number == count:
            at, when = result["round"], result["finished"]
            best = sign * max(sign * row["cv"] for row in scored) + sign * (0.002 if at else 0)
            history.append({"round": at, "finished": when, "experiments": 4, "best_cv": best})
            for page in ("plan", "dev_log", "review"):
                write(workspace.round(at) / f"{page}.md", PLAN.format(number=at, name=name))
            if at % 2:
                board = best + rng.gauss(-sign * 0.002, 0.002)
                sent.append({"number": len(sent) + 1, "id": f"blend-{number:04d}", "round": at, "at": when, "cv": best,
                             "se": 0.004, "board": board, "gap": board - best, "rank": None, "sha256": ""})  # fmt: skip
            for phase, model, cost in (
                ("planning", "large", 0.5),
                ("development", "small", 1),
                ("review", "small", 0.25),
            ):
                usage.append({"day": when[:10], "round": at, "phase": phase, "tool": "api", "model": model, "calls": 1,
                              "input_tokens": 9000, "output_tokens": 2000, "cache_read_tokens": 50_000,
                              "cache_write_tokens": 1000, "cost": cost, "calls_of_unknown_cost": 0})  # fmt: skip
    leaders = sorted(scored, key=lambda row: -sign * row["cv"])
    enter(
        workspace, best, {row["id"]: w for row, w in zip(leaders, (0.5, 0.3, 0.2), strict=False)}, f"blend-{count:04d}"
    )
    state = {"round": at, "phase": "done", "loop": 0, "started": 1, "ended": "the time limit is reached"}
    statefile.write(workspace.round_state, {**state, "history": history})
    statefile.write(workspace.leaderboard, {"submissions": sent})
    statefile.write(workspace.state / "usage.json", {"usage": usage})
