"""init, the settings file, and the ways of calling autokg."""

import json
import subprocess
import sys
import zipfile
from dataclasses import asdict

import pytest
import samples
from hypothesis import given, settings
from hypothesis import strategies as st
from sandbox import REPOSITORY
from uv import find_uv_bin

from autokg.base import config, prompts, schema, statefile
from autokg.base.errors import UserError
from autokg.base.text import printable
from autokg.base.workspace import Workspace

VERSION = f"autokg {(REPOSITORY / 'VERSION').read_text()}"


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_init_says_what_it_inferred_and_never_overwrites(box):
    box.write("notes.txt", "mine")
    said = samples.init(box, "--type", "weight=category").stdout
    assert 'the overview says "auc"' in said and "category: weight, town" in said and "autopilot" in said
    assert box.read(".autokg/config.json")["agent"]["cli_tool"] == "autopilot"
    before = tree(box.workspace)
    assert "already a workspace" in box.run("init", "other", "--data", box.base / "dätä dir", code=1).stderr
    assert tree(box.workspace) == before and box.read("notes.txt") == "mine"
    assert box.json("status", cwd=box.workspace / "src")["phase"] == "setup"


def test_a_failed_init_leaves_nothing_and_replaces_nothing(box):
    download = samples.write(box.base / "download")
    assert "--target" in box.run("init", "x", "--data", download, "--target", "nope", code=1).stderr
    assert list(box.workspace.iterdir()) == []
    box.write("data/raw/train.csv", "my own")
    assert "would overwrite" in box.run("init", "x", "--data", download, code=1).stderr
    assert list(tree(box.workspace).values()) == [b"my own"]


def test_init_in_the_folder_of_the_download_with_a_spec(box):
    samples.write(box.workspace)
    (box.base / "spec.txt").write_text("Metric: log loss", encoding="utf-16")
    box.run("--data", ".", "init", "here", "--spec", box.base / "spec.txt")
    assert box.read("competition.json")["metric"] == "log_loss"


def test_a_key_in_the_environment_selects_no_paid_agent(box):
    box.program("claude", """[[ -n $ANTHROPIC_API_KEY ]] && echo '{"loggedIn": true, "authMethod": "api_key"}'""")
    box.run("init", "x", "--data", samples.write(box.base / "download"), env={"ANTHROPIC_API_KEY": "made-up"})
    assert box.read(".autokg/config.json")["agent"]["cli_tool"] == "autopilot"


def test_escapes_in_data_are_shown_as_text(box):
    table = samples.labelled()[0].rename(columns={"town": "\x1b]0;title\x07town"})
    said = box.run("init", "x", "--data", samples.write(box.base / "download", table)).stdout
    assert "\\x1b]0;title" in said and "\x1b" not in said


def test_help_and_version_work_through_a_link_and_outside_a_workspace(box):
    (box.bin / "kg").symlink_to(REPOSITORY / "autokg.sh")
    assert subprocess.run(["kg", "--version"], env=box.env, capture_output=True, text=True).stdout == VERSION
    listed = box.run("--help").stdout
    for command in [
        "init",
        "task",
        "run",
        "comment",
        "demo",
        "status",
        "scores",
        "experiment",
        "blend",
        "validate",
        "submit",
        "--kill",
    ]:
        assert f"autokg {command}" in listed and f"autokg {command}" in box.run(command, "--help").stdout
    for command in (["status"], ["run"], ["comment", "hello"], ["--kill"]):
        assert "not in a workspace" in box.run(*command, code=1).stderr


@pytest.mark.thorough
def test_the_wheel_carries_the_bash_the_prompts_and_the_templates(box):
    build = [find_uv_bin(), "build", "--quiet", "--wheel", "--no-build-isolation", "--offline", "--no-cache"]
    subprocess.run([*build, "--python", sys.executable, "--out-dir", box.base, REPOSITORY], check=True)
    zipfile.ZipFile(next(box.base.glob("*.whl"))).extractall(box.base / "site")
    env = {**box.env, "PYTHONPATH": str(box.base / "site")}
    del env["AUTOKG_PYTHON"]

    def installed(*arguments):
        launch = "from autokg.cli import launch; assert '/site/' in launch.__file__; launch.main()"
        return subprocess.run(
            [sys.executable, "-c", launch, *arguments], env=env, cwd=box.workspace, capture_output=True, text=True
        )

    assert installed("--version").stdout == VERSION
    assert installed("demo", ".", "--max-rounds", "0").returncode == 0
    assert box.json("status")["experiments"] == {"scored": 1}


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / ".autokg").mkdir()
    return Workspace(tmp_path)


def test_the_template_holds_the_defaults_and_the_manual_every_key(workspace):
    workspace.config.write_text((REPOSITORY / "templates/config.json").read_text())
    assert config.load(workspace) == config.Config()
    manual = "".join(path.read_text() for path in (REPOSITORY / "docs").glob("*.md"))
    keys = [f"{section}.{key}" for section, keys in asdict(config.Config()).items() for key in keys if section != "api"]
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_a_config_saved_by_hand_is_read(workspace):
    workspace.config.write_bytes('\ufeff{"round": {"max_rounds": "7",},\r\n"agent": {"model": "a,}"}}'.encode())
    loaded = config.load(workspace)
    assert (loaded.round.max_rounds, loaded.agent.model, loaded.round.review_max_loops) == (7, "a,}", 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"agent": {"modle": "x"}}', "unknown key agent.modle.\nDid you mean agent.model"),
        ('{"round": {"max_rounds": true}}', "round.max_rounds should be a whole number"),
        ('{"round": {"planning_max_loops": 0}}', "above 0"),
        ('{"agent": {"command": "run.sh"}}', "agent.command should be a list"),
        ('{"agent": {"cli_by_role": {"coder": "api"}}}', "one of planner, developer, reviewer"),
        ('{"agent": ', "line 1, column 11"),
        ('{"version": 2}', "format version 2"),
    ],
)
def test_a_wrong_setting_is_named(workspace, text, message):
    workspace.config.write_text(text)
    with pytest.raises(UserError, match=message):
        config.load(workspace)


NAMES = st.sampled_from(["agent", "round", "model", "max_rounds", "command", "cli_by_role", "planner", "cli_tool"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.dictionaries(NAMES, ANY_JSON, max_size=2))
def test_any_json_survives_a_state_file_and_is_a_config_or_a_clear_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "state.json"
    statefile.write(path, content)
    assert statefile.read(path) == schema.read_edited(path) == json.loads(json.dumps(content))
    try:
        assert isinstance(schema.convert(config.Config, content, ""), config.Config)
    except UserError as error:
        assert error.remedy


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(["{{", "}}", "#", "/", ">", "a", "rules", "\\1", "\x1b", "\r", "\n"])).map("".join))
def test_any_text_stays_text_in_a_prompt_and_a_terminal(tmp_path_factory, text):
    workspace = Workspace(tmp_path_factory.getbasetemp())
    statefile.write_text(workspace.root / "prompts/t.md", "{{#a}}[{{a}}]{{/a}}")
    assert prompts.render(workspace, "t", {"a": text}) == (f"[{text}]" if text else "")
    assert not {"\x1b", "\r"} & set(printable(text))
