"""Measures the fine-tuning: its speed against a plain torch loop, and its entries against a plain training script.

    .venv/bin/python benchmarks/networks.py speed [--examples 1280] [--cores N]
    .venv/bin/python benchmarks/networks.py enter COMPETITION SECONDS [--keep DIR]
    .venv/bin/python benchmarks/networks.py plain COMPETITION SECONDS

COMPETITION holds public/, and lies beside a judge.py. `enter` starts from an empty home, so its time includes the
downloads. `plain` takes images with classes, or texts with classes or a value. It trains on all rows, with autopilot's
smallest encoder, and its clock starts after the downloads.
"""

import json
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from runner import argument_parser, autokg, judged

from autokg import toolkit as tk
from autokg.base import machine
from autokg.base.workspace import Workspace
from autokg.contest import submission
from autokg.contest.dataset import Dataset
from autokg.runtime import packages, weights
from autokg.runtime.task import Task
from autokg.toolkit import media
from autokg.toolkit.fitting import class_numbers
from autokg.toolkit.registry import PARTS, TORCH
from autokg.toolkit.tuned_text import text_columns

_SIDE = 128
_WORDS = "a ship sails on the grey sea while the fox runs through an old wood of oak and pine"


def enter(competition: Path, workspace: Path, seconds: int) -> dict[str, Any]:
    autokg(workspace, "init", competition.name, "--data", competition / "public", "--agent", "autopilot")
    ran = autokg(workspace, "run", "--time-limit", f"{seconds}s", codes=(0, 21, 22))
    print(ran.output, autokg(workspace, "blend").output, sep="\n")
    return judged(competition, workspace) | {"seconds": round(ran.seconds)}


def plain(competition: Path, workspace: Path, seconds: int, cores: int) -> dict[str, Any]:
    import plain_training

    data, task = _opened(competition / "public", workspace, cores)
    model, read = _plain_model(data.train, task, "image" if media.columns(task, "image") else "text")
    began, target, test = time.monotonic(), data.train[task.targets[0]], read(data.test)
    labels = class_numbers(target, task) if task.classes else target.to_numpy("float32")
    plain_training.predict(model, few := test[:128])
    predicting = (time.monotonic() - began) * len(test) / len(few)
    seen = plain_training.train(model, read(data.train), labels, seconds - predicting)
    values = plain_training.predict(model, test).astype(float)
    if task.classes:
        values = np.exp(values) / np.exp(values).sum(axis=1, keepdims=True)
    submission.write(data, data.form.answers(data.form.check(values, len(test))), workspace / "plain.csv")
    facts = {"epochs": round(seen / len(labels), 2), "seconds": round(time.monotonic() - began)}
    return judged(competition, workspace, "plain.csv") | facts


def speed(workspace: Path, examples: int, cores: int) -> dict[str, Any]:
    """Two epochs each, from reading the files to the last step. CPU time serves where the machine is busy."""
    import plain_training

    from autokg.toolkit.networks import training

    _write_made_up(workspace / "download", examples // 2)
    (data, task), results = _opened(workspace / "download", workspace, cores), {}
    train, labels = data.train, class_numbers(data.train["y"], task)
    parts = {"image": tk.FineTunedImages(task, epochs=2, side=_SIDE), "text": tk.FineTunedText(task, epochs=2)}
    # The plain loops go first, since the toolkit tunes the whole process's allocator.
    for kind in parts:
        model, read = _plain_model(train, task, kind)
        plain_training.train(model, read(train), labels, 1e9, 1)
        results[kind] = {"plain": _rates(examples, plain_training.train, model, read(train), labels, 1e9, examples)}
    real: Any = training.train
    for kind, part in parts.items():
        own = results[kind]
        vars(training)["train"] = lambda *given, own=own: own.update(autokg=_rates(examples, real, *given))
        with redirect_stdout(StringIO()):
            part.fit(train)
        own["ratio"] = {clock: round(rate / own["plain"][clock], 2) for clock, rate in own["autokg"].items()}
    return results


def _rates(examples: int, work: Any, *arguments: Any) -> dict[str, float]:
    clocks = {"a second": time.perf_counter, "a CPU second": time.process_time}
    began = {name: clock() for name, clock in clocks.items()}
    work(*arguments)
    return {name: round(examples / (clock() - began[name]), 1) for name, clock in clocks.items()}


def _opened(download: Path, workspace: Path, cores: int) -> tuple[Dataset, Task]:
    import torch

    torch.set_num_threads(cores)
    autokg(workspace, "init", "networks", "--data", download)
    data = Dataset.load(Workspace(workspace))
    own: Any = {"folder": workspace, "shared": workspace / "shared"}
    return data, Task(data, fold=0, real_test=np.ones(len(data.test), bool), threads=cores, seconds=1e6, **own)


def _plain_model(train: pd.DataFrame, task: Task, kind: str) -> tuple[Any, Any]:
    """The model, and a function that gives its inputs for some rows."""
    import plain_training

    outputs = len(task.classes) or 1
    if kind == "image":
        model = plain_training.Images(weights.find(PARTS["FineTunedImages"].models[0]), outputs, _SIDE)
        return model, lambda rows: media.paths(rows[media.columns(task, "image")[0]], task)
    *others, last = text_columns(train, task)

    def texts(rows: pd.DataFrame) -> list[Any]:
        cells = rows[[*others, last]].astype("str").fillna("").to_numpy()
        return [("; ".join(row[:-1]), row[-1]) if others else row[-1] for row in cells]

    return plain_training.Texts(weights.find(PARTS["FineTunedText"].models[0]), outputs), texts


def _write_made_up(folder: Path, rows: int) -> None:
    rng = np.random.RandomState(0)
    (folder / "images").mkdir(parents=True)
    table = pd.DataFrame({"id": range(rows + 8), "picture": [f"p{n}.jpg" for n in range(rows + 8)]})
    table["said"] = [" ".join(rng.choice(_WORDS.split(), rng.randint(8, 40))) for _ in table.index]
    for name in table["picture"]:
        Image.fromarray(rng.randint(255, size=(32, 32, 3), dtype="uint8")).resize((256, 256)).save(
            folder / "images" / name
        )
    table[:rows].assign(y=rng.choice(list("abc"), rows)).to_csv(folder / "train.csv", index=False)
    table[rows:].to_csv(folder / "test.csv", index=False)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("what", choices=["speed", "enter", "plain"])
    parser.add_argument("competition", type=Path, nargs="?")
    parser.add_argument("seconds", type=int, nargs="?", default=1800)
    parser.add_argument("--examples", type=int, default=1280)
    parser.add_argument("--cores", type=int, default=machine.cores())
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    if given.what != "speed" and not given.competition:
        parser.error(f"{given.what} needs a competition's folder")
    if given.what != "enter":
        packages.provide(TORCH, print)
    with tempfile.TemporaryDirectory() as name:
        (workspace := (given.keep or Path(name)).resolve()).mkdir(parents=True, exist_ok=True)
        if given.what == "speed":
            result = speed(workspace, given.examples, given.cores)
        elif given.what == "plain":
            result = plain(given.competition.resolve(), workspace, given.seconds, given.cores)
        else:
            result = enter(given.competition.resolve(), workspace, given.seconds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
