"""The sandbox's parts, in this process."""

import json
import os
import pickle
import re
import subprocess
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from adapters import mcp_server

from autokg.agents import confinement
from autokg.agents.adapters import adapter_for
from autokg.agents.contract import Request
from autokg.agents.preflight import mcp_servers
from autokg.agents.preflight import sandbox as preflight
from autokg.base import config
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace, shipped
from autokg.cli import grammar, serving
from autokg.items import Items
from autokg.sandbox import links, places, policy, values


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    for name in ("AUTOKG_HOME", "CLAUDE_CONFIG_DIR", "ANTHROPIC_API_KEY", "XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home/work/.autokg").mkdir(parents=True)
    return Workspace(tmp_path / "home/work")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def shell(view, script):
    return subprocess.run(view.wrap(["/bin/sh", "-c", script]), capture_output=True, text=True).stdout


def test_tables_and_arrays_come_out_as_they_went_in():
    table = pd.DataFrame(
        {
            "number": [1.5, np.nan], "small": np.array([1, 2], "int8"), "text": ["a", None],
            "cells": [[1], {"a": (2,)}],
            "maybe": pd.array([1, None], "Int64"), "kind": pd.Categorical(["b", "a"], ["b", "a"], ordered=True),
            "day": pd.to_datetime(["2020-01-02", None]), "zoned": pd.to_datetime(["2020-01-02", None], utc=True),
            "file": [Path("a.png"), None], "object": pd.Series(["a", "b"], dtype=object),
        },
    ).set_axis(pd.MultiIndex.from_arrays([["x", "y"], [3, 3]], names=["a", "b"]))  # fmt: skip
    given = Items(table, table.iloc[:0].reset_index(), labels=("text",), shared={Path("log.csv"): "day"})
    found = values.loads(values.dumps(given, keeps_paths=True), keeps_paths=True)
    pd.testing.assert_frame_equal(found.train, given.train)
    pd.testing.assert_frame_equal(found.test, given.test)
    assert (found.labels, found.shared) == (given.labels, given.shared)

    plain = [
        np.float32(0.5),
        np.str_("a"),
        Counter("aa"),
        range(2),
        np.eye(2, dtype=bool).T,
        pd.Timestamp("2020-01-02"),
    ]
    found = values.loads(values.dumps(plain, keeps_paths=False), keeps_paths=False)
    assert found[:4] == [0.5, "a", {"a": 2}, [0, 1]] and found[0].dtype == "float32" and found[5] == plain[5]
    assert found[4].tolist() == [[True, False], [False, True]] and found[4].flags.writeable


def test_a_result_can_name_neither_a_function_nor_a_file(tmp_path):
    file = write(tmp_path / "a.txt", "text")
    assert values.loads(values.dumps([file, tmp_path], keeps_paths=False), keeps_paths=False) == [
        b"text",
        {"a.txt": b"text"},
    ]
    for content in (pickle.dumps(os.getcwd), pickle.dumps(np.zeros(1)), values.dumps(file, keeps_paths=True)):
        with pytest.raises(pickle.UnpicklingError, match="may not come from a sandbox"):
            values.loads(content, keeps_paths=False)


@pytest.mark.parametrize(
    "line",
    ["run", "submit", "--kill", "--json status", "help run", "cases --limit 3 forget 1", "knowledge add x --fil=a",
     "validation export a.csv", "export --output=/a", "data restore"],
)  # fmt: skip
def test_a_command_is_refused(line):
    with pytest.raises(UserError, match="an agent may"):
        serving.checked(line.split())


def test_every_command_that_a_prompt_names_is_served():
    prompts = "".join(path.read_text() for path in shipped("prompts").rglob("*.md"))
    named = set(re.findall(r"(?m)(?:`|^)autokg ([a-z]+)", prompts)) & set(grammar.COMMANDS)
    assert "experiment" in named and named <= set(serving.ALLOWED) <= set(grammar.COMMANDS)
    assert serving.checked(["help", "task"]) == ["task", "--help"]
    assert serving.checked(["validation", "export"]) and serving.checked(["knowledge", "add", "--", "export"])


def test_only_new_links_are_removed_and_none_is_followed_out_of_sight(tmp_path):
    secret, old, new = write(tmp_path / "secret", ""), tmp_path / "src/old", tmp_path / "src/closed/new"
    new.parent.mkdir(parents=True)
    old.symlink_to(secret)
    while new.is_symlink() is False or new.lstat().st_ctime_ns == old.lstat().st_ctime_ns:
        new.unlink(missing_ok=True)
        new.symlink_to(secret)
    os.mkfifo(pipe := tmp_path / "src/pipe")
    since = new.lstat().st_ctime_ns
    new.parent.chmod(0)
    assert links.remove_new([tmp_path / "src"], since) == [new, pipe] and old.exists()
    if hasattr(os, "O_PATH"):
        with pytest.raises(FileNotFoundError), links.pinned(old, lambda path: path != secret):
            pass


def test_a_listed_folder_is_shown_through_links_but_not_the_secrets_in_it(workspace, needs_sandbox, tmp_path):
    for name in ("notes.txt", ".ssh/key", ".kaggle/access_token", ".local/share/autokg/answers/a.csv", "other/x"):
        write(Path.home() / name, f"{name}\n")
    write(Path.home() / ".local/share/autokg/safe/0/workspace", str(Path.home() / "other"))
    write(tmp_path / "disk/outputs/kept", "")
    (tmp_path / "link").symlink_to("disk")
    settings = config.Sandbox("auto", read=["~"], write=[str(tmp_path / "link/outputs")])
    script = f"cd ~; cat notes.txt .ssh/* .kaggle/* .local/share/autokg/*/* other/*; echo a > {tmp_path}/link/outputs/a"
    assert shell(policy.Policy(workspace, settings).for_experiment(None), script) == "notes.txt\n"
    assert (tmp_path / "disk/outputs/a").exists()


def test_linked_data_is_shown_without_the_answers_beside_it(workspace, tmp_path):
    for name in ("train.csv", "images/a/1.png"):
        (workspace.raw / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace.raw / name).symlink_to(write(tmp_path / "download" / name, ""))
    assert sorted(places.linked_data(workspace.raw)) == [tmp_path / "download/images", tmp_path / "download/train.csv"]


def test_links_are_followed_past_an_unpacked_file_and_into_a_folder_of_another_name(workspace, tmp_path):
    write(workspace.raw / "train/unpacked.png", "")
    for name, target in {
        "train/1.png": "train/1.png",
        "test/2.png": "disk/test_v2/2.png",
        "b/3.png": "blobs/a7",
    }.items():
        (workspace.raw / name).parent.mkdir(exist_ok=True)
        (workspace.raw / name).symlink_to(write(tmp_path / target, ""))
    assert sorted(places.linked_data(workspace.raw)) == [tmp_path / one for one in ("blobs", "disk/test_v2", "train")]


def test_an_experiment_may_leave_files_where_it_has_no_inputs(workspace, needs_sandbox, tmp_path):
    kept = [write(workspace.root / name, "old") for name in ("catboost_info/a", "research/a", "src/a", "data/raw/a")]
    (Path.home() / ".cache").symlink_to(write(tmp_path / "disk/cache/a", "").parent)
    view = policy.Policy(workspace, config.Sandbox("auto")).for_experiment(tmp_path / "scratch")
    script = "for in_ in catboost_info research src data/raw ~/.cache; do echo new > $in_/a; cat $in_/a; done"
    assert shell(view, script) == "new\nnew\noldoldnew\n" and {path.read_text() for path in kept} == {"old"}


def test_packages_beside_an_installed_autokg_are_shown_but_not_a_checkout(monkeypatch):
    packages = Path(places.__file__).resolve().parents[2]
    monkeypatch.syspath_prepend(packages)
    monkeypatch.chdir("/")
    assert packages not in places.system()
    monkeypatch.setattr(places, "shipped", lambda name: packages / "autokg/_shell" / name)
    assert packages in places.system()


def test_claude_code_renews_its_login_and_changes_no_setting(workspace, needs_sandbox, tmp_path):
    folder, settings = Path.home() / ".claude", config.Config(sandbox=config.Sandbox("auto"))
    login = write(folder / ".credentials.json", '{"token": 1}')
    for path in (folder / "settings.json", Path.home() / ".claude.json", folder / "projects/chat.jsonl"):
        write(path, "{}")
    (tmp_path / "scratch").mkdir()
    request = Request(workspace, settings, None, tmp_path / "scratch")
    launch = adapter_for("claude", request).launch()
    launch.argv = ["/bin/sh", "-c", 'cd ~; eval "$0"']
    with confinement.Confinement(request.sandbox, request, launch, None) as confined:

        def inside(script):
            output = subprocess.run([*confined.argv, script], capture_output=True, text=True).stdout
            confined.exchange_files()
            return output

        assert inside("ls -A .claude; cat .claude/.cred*") == '.credentials.json\nsettings.json\n{"token": 1}'
        inside(
            """echo '{"token": 2}' | tee .claude/settings.json .claude.json > new; mv new .claude/.credentials.json"""
        )
        assert json.loads(login.read_text()) == {"token": 2} and login.stat().st_mode & 0o777 == 0o600
        login.write_text('{"token": 333}')
        confined.exchange_files()
        assert inside("cat .claude/.credentials.json") == '{"token": 333}'
        inside("ln -sf ~/.claude/projects/chat.jsonl .claude/.credentials.json")
    assert login.read_text() == '{"token": 333}'
    assert (folder / "settings.json").read_text() == (Path.home() / ".claude.json").read_text() == "{}"


def test_an_earlier_workspace_has_none_and_a_damaged_config_keeps_one(workspace, needs_sandbox):
    write(workspace.config, "{}")
    assert policy.of(workspace) is None
    (finding,) = preflight.findings(workspace, config.load(workspace))
    assert finding.status == "warn" and '"mode": "auto"' in finding.remedy

    write(
        workspace.config, '{"sandbox": {"mode": "required", "read": ["nowhere"]}, "experiment": {"ray_address": "a:1"}}'
    )
    found = preflight.findings(workspace, config.load(workspace))
    assert [one.status for one in found] == ["ok", "ok", "warn", "fail"] and policy.of(workspace)
    with pytest.raises(UserError, match="Ray"):
        policy.in_force(workspace, config.load(workspace))
    write(workspace.config, '{"sandbox": {"mode": "req')
    assert policy.of(workspace)
    write((other := Workspace(workspace.root / "other")).config, '{"sandbox": {"mode": "auto",}}')
    assert policy.of(other)


@pytest.mark.thorough
def test_an_mcp_server_starts_inside_with_its_script_and_without_the_home_folder(workspace, needs_sandbox, monkeypatch):
    monkeypatch.setenv("NOTES_TOKEN", "made-up")
    notes, lookup = write(Path.home() / "notes.txt", ""), [mcp_server.STDIO["command"], *mcp_server.STDIO["args"]]
    nosy = mcp_server.STDIO | {"command": "sh", "args": ["-c", f'test -e {notes} && exec "$@"', "sh", *lookup]}
    write(workspace.root / ".mcp.json", json.dumps({"mcpServers": {"notes": mcp_server.STDIO, "nosy": nosy}}))
    (scratch := workspace.root.parent.with_name("scratch")).mkdir()
    # It would end all children of this process, such as the tests' fork server.
    monkeypatch.setattr(mcp_servers, "Descendants", Mock)
    for mode, statuses in (("auto", ["ok", "warn"]), ("off", ["ok", "ok"])):
        request = Request(workspace, config.Config(sandbox=config.Sandbox(mode)), None, scratch)
        assert [one.status for one in mcp_servers.findings(request, 120)] == statuses
