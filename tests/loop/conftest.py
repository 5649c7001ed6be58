import pytest
from agents_script import BY_ROLE


@pytest.fixture
def entry(box, after_round_0):
    """A workspace with a local host and a baseline, where `entry.agent(...)` scripts the roles.

    A role that is not given does its job. Every call is noted, and `entry.calls()` lists them as "role round".
    """
    box.copy(after_round_0)
    notes = box.base / "calls"

    def agent(**scripts):
        cases = "".join(f"{role})\n{script}\n;;\n" for role, script in {**BY_ROLE, **scripts}.items())
        start = f'echo "$AUTOKG_ROLE $AUTOKG_ROUND" >> "{notes}"\nhere=rounds/round_$AUTOKG_ROUND\nprompt=$(cat)\n'
        box.program("scripted", f'{start}case "$AUTOKG_ROLE" in\n{cases}esac')
        box.configure(agent={"cli_tool": "command", "command": ["scripted"]})

    box.agent = agent
    box.calls = lambda: notes.read_text().splitlines() if notes.exists() else []
    return box
