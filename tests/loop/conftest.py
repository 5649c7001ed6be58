import shutil

import pytest
import samples
from agents_script import BY_ROLE
from sandbox import Sandbox


@pytest.fixture(scope="session")
def after_round_0(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("round0"))
    samples.init(box, "--answers", box.base / "answers.csv", "--folds", "2")
    box.run("run", "--max-rounds", "0", code=21)
    return box


@pytest.fixture
def entry(box, after_round_0):
    """A workspace with a local host and a baseline, where `entry.agent(...)` scripts the roles.

    A role that is not given does its job. Every call is noted, and `entry.calls()` lists them as "role round".
    """
    shutil.copytree(after_round_0.workspace, box.workspace, dirs_exist_ok=True)
    shutil.copytree(after_round_0.home, box.home, dirs_exist_ok=True)
    notes = box.base / "calls"

    def agent(**scripts):
        cases = "".join(f"{role})\n{script}\n;;\n" for role, script in {**BY_ROLE, **scripts}.items())
        start = f'echo "$AUTOKG_ROLE $AUTOKG_ROUND" >> "{notes}"\nhere=rounds/round_$AUTOKG_ROUND\nprompt=$(cat)\n'
        box.program("scripted", f'{start}case "$AUTOKG_ROLE" in\n{cases}esac')
        box.configure(agent={"cli_tool": "command", "command": ["scripted"]})

    box.agent = agent
    box.calls = lambda: notes.read_text().splitlines() if notes.exists() else []
    return box
