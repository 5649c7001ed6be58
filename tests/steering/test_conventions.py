"""Help, suggestions and plain output, over every command."""

import re
import runpy
import shlex
import sys

import pytest

from autokg.agents.contract import Finding
from autokg.cli import check, grammar, options

BUILT_IN = {"--help", "--version", "help"}
COMMANDS = sorted(set(grammar.COMMANDS) - BUILT_IN)


def paths(syntax, path):
    yield path, syntax
    for name, inner in syntax.subcommands.items():
        yield from paths(inner, [*path, name])


def help_of(box, path, monkeypatch, capsys):
    """The help, printed in this process, which spares dozens of starts."""
    monkeypatch.chdir(box.workspace)
    monkeypatch.setattr(sys, "argv", ["autokg", *path, "--help"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_module("autokg.cli")
    assert not stop.value.code
    return capsys.readouterr().out


def test_the_overview_and_completion_list_the_same_commands_and_each_one_runs(box):
    offered = box.run("__complete", "").stdout.split() + box.run("__complete", "-").stdout.split()
    listed = set(re.findall(r"(?m)^  autokg (\S+)", box.run("--help").stdout))
    assert set(offered) == {*listed, "--help"} == {*COMMANDS, *BUILT_IN} and len(COMMANDS) > 20
    for command in listed - BUILT_IN:
        assert f"autokg {command}" in box.run(command, "--help").stdout


@pytest.mark.parametrize("module", ["options", "grammar", "tmux", "stop", "__main__"])
def test_a_module_is_no_command(box, module):
    assert f"unknown command {module}" in box.run(module, code=1).stderr


@pytest.mark.parametrize("command", sorted(grammar.SIMPLE))
def test_a_written_usage_names_every_option(box, command, monkeypatch, capsys):
    usage = help_of(box, ["run" if command == "demo" else command], monkeypatch, capsys).partition("\n\n")[0]
    assert f"autokg {command}".replace("demo", "run") in usage
    assert set(grammar.of(command).options) <= set(re.findall(r"--[a-z-]+", usage))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_and_subcommand_has_examples_that_it_would_take(box, command, monkeypatch, capsys):
    syntaxes = {" ".join(path): syntax for path, syntax in paths(grammar.of(command), [command])}
    for name, syntax in syntaxes.items():
        text = help_of(box, name.split(), monkeypatch, capsys)
        examples = re.findall(
            rf"autokg {name}\b(.*?)(?:  |&&|[>)]|$)", text.partition("\nExamples:\n")[2], re.MULTILINE
        )
        assert examples and "\x1b" not in text, text
        inner = (option for _, below in paths(syntax, []) for option in below.options)
        known = {*inner, *(grammar.of("run").options if command == "--monitor" else ())}
        for example in examples:
            assert {word for word in shlex.split(example) if word.startswith("--")} <= known, example


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("stauts", "status"),
        ("exper list", "experiment"),
        ("stop", "--kill"),
        ("--kil", "--kill"),
        ("--kill --nwo", "--now"),
        ("run --max-ronds=3", "--max-rounds"),
        ("comments withdrw C1", "withdraw"),
        ("comments --jsno", "--json"),
        ("completion bsh", "bash"),
        ("experiment shw 1", "show"),
        ("clean --yse", "--yes"),
        ("cases serch x", "search"),
        ("knowledge --categry forum", "--category"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(box, typed, meant):
    assert re.search(rf"(Did you mean|Possible options:) '?{meant}\b", box.run(*typed.split(), code=1).stderr)


@pytest.mark.parametrize("typed", ["xyzzy", "*", "a[$(touch pwned)]", "\x1b]0;title\x07\u009b2J", ""])
def test_nonsense_gets_no_suggestion_and_stays_text(box, typed):
    said = box.run(typed, code=1).stderr
    assert "unknown command" in said and "Did you mean" not in said and not {"\x1b", "\x9b"} & set(said)
    assert list(box.workspace.iterdir()) == []


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--json experiment run x.py", "experiment run --json x.py"),
        ("--parent data experiment run x.py", "experiment run --parent data x.py"),
        ("--data data --direction task init x", "init --data data --direction task x"),
        ("--monitor --model run run", "run --monitor --model run"),
        ("--json cases export x", "cases --json export x"),
        ("--json stauts", "stauts --json"),
        ("--agent api rnu", "rnu --agent api"),
        ("--agent api", "--agent api"),
        ("--now --kill", "--kill --now"),
    ],
)
def test_the_grammar_tells_an_option_s_value_from_the_command(typed, meant):
    assert grammar.command_first(typed.split()) == meant.split()


def test_arguments_that_pass_through_bash_stay_text(box):
    text = "'$(touch pwned)' `touch pwned` \"\\\n) *"
    assert f"--max-rounds {text} is no whole number" in box.run("--max-rounds", text, "run", code=1).stderr
    assert list(box.workspace.iterdir()) == []


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1.5H", 5400), ("1h30m", 5400), ("2d5", 172_805)])
def test_lengths_of_time(text, seconds):
    assert grammar.seconds(text) == seconds


def test_any_option_may_come_before_its_command(box):
    assert "--mcp-timeout" in box.run("--mcp-timeout", "0", "check", code=1).stderr
    assert box.run("help", "experiment", "show").stdout.startswith("Usage: autokg experiment show")


@pytest.mark.parametrize(
    ("is_terminal", "env", "is_coloured"),
    [
        (True, {}, True),
        (True, {"NO_COLOR": "1"}, False),
        (True, {"TERM": "dumb"}, False),
        (False, {"FORCE_COLOR": "1"}, False),
    ],
)
def test_colour_is_only_for_a_terminal_that_wants_it(monkeypatch, capsys, is_terminal, env, is_coloured):
    monkeypatch.setattr("os.environ", {"TERM": "xterm", **env})
    monkeypatch.setattr(check.preflight, "inspect", lambda *_: {"Settings": [Finding("jq", "ok", "1.6")]})
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    with options.busy("[/no markup]"):
        pass
    check.command()
    said = capsys.readouterr()
    assert "jq" in said.out and bool(re.search(r"\x1b\[3\dm", said.out + said.err)) == is_coloured
    assert is_terminal or "\x1b" not in said.out + said.err
