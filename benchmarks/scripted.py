"""A small workspace with a local host and a quick scripted agent, for the fault harness and the soak."""

import json
import random
import subprocess
from pathlib import Path
from typing import IO

from runner import AUTOKG, autokg, environment

ROWS = 240

# Each round's slope is nearer the truth, up to round 5, so that the entry has to change.
AGENT = r"""here=rounds/round_$AUTOKG_ROUND
prompt=$(cat)
echo "$AUTOKG_ROLE $AUTOKG_ROUND" >> .notes/diary
[[ ! -e .notes/leave-a-child ]] || sleep 3600 &
case $AUTOKG_ROLE in
  planner)
    { grep -o '^- C[0-9]*:' <<<"$prompt" | sed 's/$/ I will./'; echo "1. A steeper line."; } > $here/plan.md ;;
  developer)
    slope="3 - 0.1 / $((AUTOKG_ROUND < 5 ? AUTOKG_ROUND : 5)) - 1e-6 * $AUTOKG_ROUND"
    printf '"A line, round %s."\ndef fit_predict(train, test, task):\n    return (%s) * test.x - test.z\n' \
      "$AUTOKG_ROUND" "$slope" > src/line.py
    result=$(mktemp .notes/seen.XXXXXX)
    autokg experiment run src/line.py --json > $result && mv $result $result.json &&
      echo 'Ran the line.' > $here/dev_log.md ;;
  reviewer)
    printf '## Insights\n- Slope number %s is about as good as the last.\n' "$AUTOKG_ROUND" > $here/review.md
    echo '{"submit": "best"}' > .autokg/status.json ;;
esac
"""


def prepare(folder: Path, *, sandbox: bool = False) -> None:
    """A workspace after round 0. Its HOME is .home inside it, so that a copy of the folder shares nothing."""
    rng = random.Random(0)
    inputs = [(rng.gauss(0, 1), rng.gauss(0, 1)) for _ in range(ROWS)]
    lines = [f"{at},{x:.4f},{z:.4f},{3 * x - z + rng.gauss(0, 0.02):.4f}" for at, (x, z) in enumerate(inputs)]
    for name in (".home", ".notes"):
        (folder / name).mkdir(parents=True)
    (folder / ".home/table.csv").write_text("\n".join(["id,x,z,y", *lines]) + "\n")
    (folder / ".home/agent.sh").write_text(AGENT)
    autokg(
        folder, "init", "lines", "--from-table", ".home/table.csv", "--target", "y", "--metric", "rmse", "--folds", 2
    )
    autokg(folder, "run", "--agent", "autopilot", "--max-rounds", 0, codes=(21,))
    settings = {
        "agent": {"cli_tool": "command", "command": ["bash", ".home/agent.sh"]},
        "round": {"planning_max_loops": 20, "development_max_loops": 20, "review_max_loops": 20},
        "experiment": {"fill_idle_cores": False},
        "rate_limiting": {"max_calls_per_hour": 1_000_000},
        "sandbox": {"mode": "required" if sandbox else "off", "agent_write": [".notes"]},
    }
    (folder / ".autokg/config.json").write_text(json.dumps(settings))


def start(folder: Path, output: IO[bytes] | int, *arguments: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [str(AUTOKG), *map(str, arguments)], cwd=folder, env=environment(folder) | {"AUTOKG_BACK_OFF_MS": "200"},
        stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT, start_new_session=True,
    )  # fmt: skip
