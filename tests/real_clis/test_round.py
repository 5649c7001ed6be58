"""The real programs under the real Bash loop."""

from adapters import practice
from agents_script import ANY_ROLE
from standins.model_server import ModelServer, Reply

from autokg.base import usage
from autokg.base.workspace import Workspace


def test_a_round_is_planned_scored_and_reviewed(real):
    box = real.box
    practice.init(box)
    with ModelServer(lambda request: Reply("Done.") if request.turn else real.shell(request, ANY_ROLE)) as server:
        env = real.point_at(server.url)
        box.run("run", "--agent", real.tool, "--model", real.model, "--max-rounds", 1, env=env, code=21)
    practice.assert_round_is_done(box)
    assert "$ autokg experiment run src/prior.py" in box.read("rounds/round_1/developer_1.transcript.md")
    used = [row for row in usage.rows(Workspace(box.workspace)) if row["round"] == 1]
    assert [(row["phase"], row["calls"], row["input_tokens"], row["cost"] is not None) for row in used] == [
        (phase, 1, 200, real.tool == "claude") for phase in ("planning", "development", "review")
    ]
