"""The api agent under the real Bash loop."""

import pytest
from agents_script import ANY_ROLE
from standins.model_server import Reply

from autokg.base import usage
from autokg.base.workspace import Workspace


def worker(request):
    return request.shell(ANY_ROLE) if request.turn == 0 else Reply("Done.")


@pytest.fixture
def ready(keyed, server):
    rows = "".join(f"{number},{number * 37 % 101},{int(number * 37 % 101 > 40)}\n" for number in range(150))
    (keyed.base / "table.csv").write_text(f"id,size,large\n{rows}")
    keyed.run("init", "sizes", "--from-table", keyed.base / "table.csv", "--target", "large", "--folds", "2")
    # With a score on the ledger, round 0 need not train a baseline.
    keyed.write("src/ones.py", '"All are large."\ndef fit_predict(train, test, task):\n    return [0.9] * len(test)\n')
    keyed.run("experiment", "run", "src/ones.py")
    server.script = worker
    return keyed


@pytest.mark.thorough
def test_each_provider_completes_a_round(ready, server, model):
    ready.run("run", "--agent", "api", "--model", model, "--max-rounds", "1", code=21)
    assert "**prior**" in ready.read("rounds/round_1/plan.md")
    assert "The prior is weak" in ready.read("rounds/round_1/review.md")
    assert "-prior: accuracy" in ready.read("rounds/round_1/developer_1.transcript.md")
    (result,) = ready.workspace.glob("models/*prior*/result.json")
    assert ready.read(str(result))["status"] == "scored"
    used = [row for row in usage.rows(Workspace(ready.workspace)) if row["round"] == 1]
    assert [(row["phase"], row["model"], row["calls"], row["input_tokens"], row["cost"]) for row in used] == [
        (phase, model, 1, 200, None) for phase in ("planning", "development", "review")
    ]
    assert len(server.requests) == 8, "two for each role, and two for the planner of round 0"


def test_max_cost_ends_the_run_in_the_middle_of_a_call(ready, server):
    ready.configure(api={"models": {"gpt-5": {"price": {"input": 4000, "output": 0}}}})
    ready.run("run", "--agent", "api", "--model", "gpt-5", "--max-cost", "1", code=22)
    assert len(server.requests) == 3
    assert usage.spend(Workspace(ready.workspace)).known_cost == pytest.approx(1.2)
