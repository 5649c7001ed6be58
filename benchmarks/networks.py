"""Measures the fine-tuning: its speed against a plain torch loop, and its entries against AutoGluon's.

    .venv/bin/python benchmarks/networks.py speed [--examples 1280] [--cores N]
    .venv/bin/python benchmarks/networks.py enter COMPETITION SECONDS [--keep DIR]
    .venv/bin/python benchmarks/networks.py peer COMPETITION SECONDS --python PEER_PYTHON

COMPETITION holds public/, and lies beside a judge.py. `enter` starts from an empty home, so its time includes the
downloads. `peer` runs MultiModalPredictor on images or texts, with classes or a value. PEER_PYTHON has
autogluon.multimodal.
"""

import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from runner import argument_parser, autokg, judged, timed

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


def peer(competition: Path, workspace: Path, seconds: int, python: Path) -> dict[str, Any]:
    data, task = _opened(competition / "public", workspace, machine.cores())
    images, target = media.columns(task, "image")[:1], data.train[task.targets[0]]
    train, test = (rows[images or text_columns(data.train, task)].astype("str") for rows in (data.train, data.test))
    for name in images:
        train[name], test[name] = media.paths(train[name], task), media.paths(test[name], task)
    train.assign(y=class_numbers(target, task) if task.classes else target).to_parquet(workspace / "train.parquet")
    test.to_parquet(workspace / "test.parquet")
    script = Path(__file__).resolve().with_name("multimodal_peer.py")
    ran = timed(
        [*map(str, (python.absolute(), script, "image" if images else "text", len(task.classes), seconds))], workspace
    )
    print(ran.output)
    if ran.code:
        raise SystemExit(f"MultiModalPredictor exited with {ran.code}.")
    values = data.form.check(np.load(workspace / "values.npy").astype(float), len(test))
    submission.write(data, data.form.answers(values), workspace / "peer.csv")
    return judged(competition, workspace, "peer.csv") | {"seconds": round(ran.seconds)}


def speed(workspace: Path, examples: int, cores: int) -> dict[str, Any]:
    """Two epochs each, from reading the files to the last step. CPU time serves where the machine is busy."""
    import plain_training
    import torch

    from autokg.toolkit.networks import training

    torch.set_num_threads(cores)
    _write_made_up(workspace / "download", examples // 2)
    (data, task), results = _opened(workspace / "download", workspace, cores), {}
    train, labels = data.train, class_numbers(data.train["y"], task)
    parts = {
        "image": tk.FineTunedImages(task, epochs=2, side=_SIDE, frozen=0),
        "text": tk.FineTunedText(task, epochs=2),
    }
    # The plain loops go first, since the toolkit tunes the whole process's allocator.
    for kind in parts:
        model, inputs = _plain_model(train, task, kind)
        plain_training.train(model, inputs, labels, 1)
        results[kind] = {"plain": _rates(examples, plain_training.train, model, inputs, labels, examples)}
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
    autokg(workspace, "init", "networks", "--data", download)
    data = Dataset.load(Workspace(workspace))
    own: Any = {"folder": workspace, "shared": workspace / "shared"}
    return data, Task(data, fold=0, real_test=np.ones(len(data.test), bool), threads=cores, seconds=1e6, **own)


def _plain_model(train: pd.DataFrame, task: Task, kind: str) -> tuple[Any, list[str]]:
    """The model and its inputs."""
    import plain_training

    if kind == "image":
        model = plain_training.Images(weights.find(PARTS["FineTunedImages"].models[0]), len(task.classes), _SIDE)
        return model, media.paths(train["picture"], task)
    return plain_training.Texts(weights.find(PARTS["FineTunedText"].models[0]), len(task.classes)), list(train["said"])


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
    parser.add_argument("what", choices=["speed", "enter", "peer"])
    parser.add_argument("competition", type=Path, nargs="?")
    parser.add_argument("seconds", type=int, nargs="?", default=1800)
    parser.add_argument("--examples", type=int, default=1280)
    parser.add_argument("--cores", type=int, default=machine.cores())
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--python", type=Path, default=Path(sys.executable))
    given = parser.parse_args()
    if given.what != "speed" and not given.competition:
        parser.error(f"{given.what} needs a competition's folder")
    if given.what == "speed":
        packages.provide(TORCH, print)
    with tempfile.TemporaryDirectory() as name:
        (workspace := (given.keep or Path(name)).resolve()).mkdir(parents=True, exist_ok=True)
        if given.what == "speed":
            result = speed(workspace, given.examples, given.cores)
        elif given.what == "peer":
            result = peer(given.competition.resolve(), workspace, given.seconds, given.python)
        else:
            result = enter(given.competition.resolve(), workspace, given.seconds)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
