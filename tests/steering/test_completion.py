"""The Tab key, in real shells."""

import shutil
import subprocess

import pytest
from sandbox import REPOSITORY
from steering.terminal import Terminal


@pytest.fixture
def shell(box):
    (box.bin / "autokg").symlink_to(REPOSITORY / "autokg.sh")
    box.allow("zsh", "fish")
    for name in ("competition.json", "models/0001-base/x", "models/0012-deck/x", "models/0013-$(a b)/x", "src/deck.py"):
        box.write(name, "{}")
    box.run("comment", "one")
    return box


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("com", "comment comments completion"),
        ("--k", "--kill"),
        ("--kill -", "--now --help"),
        ("--agent co", "codex command"),
        ("--model status_quo ru", "run"),
        ("campaign --agent=au", "--agent=autopilot"),
        ("help experiment c", "cancel"),
        ("experiment run x.py --parent 001", "0012-deck"),
        ("experiment show ", "0001-base 0012-deck"),
        ("experiment run ", ""),
        ("comments withdraw ", "C1"),
        ("knowledge add --e", "--evidence"),
    ],
)
def test_what_is_offered(shell, line, offered):
    done = shell.run("__complete", *line.split(" "))
    assert (done.stdout.split(), done.stderr) == (offered.split(), "")


@pytest.mark.parametrize(
    ("command", "set_up"),
    [(["bash", "--norc", "-i"], ""), (["zsh", "-f"], "autoload -U compinit; compinit -D -u; ")],
    ids=["bash", "zsh"],
)
def test_tab_completes_in_an_interactive_shell(shell, command, set_up):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    with Terminal(shell, command) as terminal:
        terminal.type(f'{set_up}eval "$(autokg completion {command[0]})"; echo re\\ady\n')
        terminal.until("ready")
        for keys, line in [
            ("run --agent=gem\t--time\t", "run --agent=gemini --time-limit"),
            ("experi\tsh\t0001\t", "experiment show 0001-base"),
            ("experiment run src/d\t", "experiment run src/deck.py"),
        ]:
            # Ctrl-A goes to the start of the line, which is then printed and not run.
            terminal.type(f"autokg {keys}\x01printf '%s ' \x05 EN\\D\n")
            assert f"autokg {line} END" in terminal.until("END")


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_fish_completes(shell):
    lines = ["autokg stat", "autokg experiment show 0001", "autokg run --agent=gem", "autokg validate src/d"]
    script = "autokg completion fish | source; " + "; ".join(f"complete -C '{line}'" for line in lines)
    done = subprocess.run(
        ["fish", "-N", "-c", script], env=shell.env, cwd=shell.workspace, capture_output=True, text=True
    )
    assert done.stdout.split() == ["status", "0001-base", "--agent=gemini", "src/deck.py"], done.stderr
