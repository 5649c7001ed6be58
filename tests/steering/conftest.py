import pytest
from loop.conftest import entry  # noqa: F401
from sandbox import until


@pytest.fixture
def steered(entry):  # noqa: F811
    """`entry`, with `notified()` for what notify.command was told, and `waiting(text)` to wait for a wait."""
    log = entry.base / "notified"
    entry.program("tell", f'printf "%s\\n" "$AUTOKG_EVENT: $1" >> "{log}"')
    entry.configure(notify={"command": ["tell"]})
    entry.notified = lambda: log.read_text().splitlines() if log.exists() else []

    def waiting(run, text):
        def cause():
            assert run.poll() is None, run.communicate()
            state = entry.read(".autokg/round_state.json")
            return state["pid"] == run.pid and text in (state["waiting"] or {}).get("cause", "") and state

        return until(cause)

    entry.waiting = waiting
    return entry
