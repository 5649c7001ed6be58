"""Makes one agent call in a process of its own, since a Supervisor ends all the children of the process it is in."""

import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace


def start(box, tool, env=None, prompt="Do the work.", **options):
    """`options` are `model`, `cost_left` and `linger`. The settings are those of the box's workspace."""
    (box.base / "prompt.md").write_text(prompt)
    process = subprocess.Popen(
        [sys.executable, "-P", __file__, tool, str(box.base), json.dumps(options)],
        cwd=box.workspace, env={**box.env, **(env or {})}, start_new_session=True,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
    )  # fmt: skip
    box.started.append(process)
    return process


def finish(box, process):
    live = box.finish(process).stdout
    result = json.loads((box.base / "result.json").read_text())
    return SimpleNamespace(**result, live=live, transcript=(box.base / "transcript.txt").read_text())


def run(box, tool, env=None, **options):
    return finish(box, start(box, tool, env, **options))


def _main(tool, base, model="opus", cost_left=None, linger=10):
    from autokg.agents import call
    from autokg.agents.adapters import adapter_for
    from autokg.agents.contract import Request
    from autokg.base import config
    from autokg.base.workspace import Workspace

    workspace = Workspace(Path.cwd())
    call.CallLimits = partial(call.CallLimits, linger=linger)
    with tempfile.TemporaryDirectory() as scratch:
        adapter = adapter_for(tool, Request(workspace, config.load(workspace), model, Path(scratch), cost_left))
        outcome = call.call(adapter, base / "prompt.md", base / "transcript.txt")
        usage = [asdict(used) for used in adapter.usage()]
    (base / "result.json").write_text(json.dumps({**asdict(outcome), "usage": usage}))


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]), **json.loads(sys.argv[3]))
