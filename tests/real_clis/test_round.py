"""The real programs under the real Bash loop."""

import pytest
from adapters import practice
from agents_script import ANY_ROLE
from sandboxed import planted
from standins.model_server import ModelServer, Reply

from autokg.base import usage
from autokg.base.workspace import Workspace


@pytest.mark.parametrize("sandbox", ["off", "required"])
def test_a_round_is_planned_scored_and_reviewed(real, sandbox):
    box, script = real.box, f"cat ~/notes.txt; {ANY_ROLE}"
    box.allow("bwrap")
    box.start_cold()
    practice.init(box)
    box.configure(sandbox={"mode": sandbox})
    planted.plant(box)
    with ModelServer(lambda request: Reply("Done.") if request.turn else real.shell(request, script)) as server:
        env = real.point_at(server.url)
        box.run("run", "--agent", real.tool, "--model", real.model, "--max-rounds", 1, env=env, code=21)
    practice.assert_round_is_done(box)
    assert bool(planted.leaks(box)) == (sandbox == "off")
    assert "$ autokg experiment run src/prior.py" in box.read("rounds/round_1/developer_1.transcript.md")
    used = [row for row in usage.rows(Workspace(box.workspace)) if row["round"] == 1]
    assert [(row["phase"], row["calls"], row["input_tokens"], row["cost"] is not None) for row in used] == [
        (phase, 1, 200, real.tool == "claude") for phase in ("planning", "development", "review")
    ]
