import json
import os

import pytest
from adapters import fakes, one_call

from autokg.agents import mcp
from autokg.base.workspace import shipped

SERVERS = {
    "notes": {"command": "serve", "args": ["--in", "${FOLDER:-my notes}"], "env": {"KEY": "written-secret"}},
    "web": {"url": "http://127.0.0.1:9/mcp", "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}},
    "off": {"command": "serve", "disabled": True},
}


def write(box, servers):
    return box.write(".mcp.json", json.dumps({"mcpServers": servers}))


@pytest.mark.parametrize("tool", fakes.TOOLS)
def test_each_program_is_given_the_servers_and_their_secrets_travel_in_variables(box, adapter, tool):
    write(box, SERVERS)
    os.environ["WEB_TOKEN"] = "exported-secret"
    made = adapter(tool)
    launch = made.launch()
    files = [*made.request.scratch.rglob("*.json"), *box.workspace.glob(".cursor/*")]
    given = " ".join([*launch.argv, *(path.read_text() for path in files)])
    carriers = {value: name for name, value in launch.env.items()}
    for expected in ("my notes", "127.0.0.1:9/mcp", carriers["written-secret"], carriers["Bearer exported-secret"]):
        assert expected in given
    assert "-secret" not in given and [server.name for server in made.servers.usable] == ["notes", "web"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"url": "${NOWHERE}"}, "NOWHERE is not set"),
        ({"command": "x", "args": ["${WEB_TOKEN}"]}, "would stand on a command line"),
        ({"url": "https://host.invalid/?key=${WEB_TOKEN}"}, "would stand on a command line"),
        ({"command": "x", "env": {"K": "${KAGGLE_KEY}"}}, "no Kaggle login"),
        ({"command": "x", "env": {"K; rm": "v"}}, "plain names"),
        ({"command": "x", "env": {"K": 5}}, "plain names"),
        ({"command": "x", "args": "--fast"}, "args should be a list"),
        ({"command": "x\0"}, "control character"),
        ({"type": "sse", "url": "http://127.0.0.1:9"}, "stdio and http"),
        ({"url": "file:///etc/hosts"}, "neither http"),
        (["x"], "neither a `command`"),
    ],
)
def test_a_bad_server_is_left_out_with_the_reason(box, adapter, entry, cause):
    os.environ.update(WEB_TOKEN="exported-secret", KAGGLE_KEY="exported-secret")
    servers = mcp.load(write(box, {"bad": entry, "good": {"command": "x"}}))
    assert [server.name for server in servers.usable] == ["good"]
    assert cause in servers.left_out["bad"].cause and servers.left_out["bad"].remedy


def test_a_call_goes_on_without_a_bad_server_but_not_with_a_broken_file(box):
    fakes.install(box, "codex", fakes.whole_call("codex"))
    write(box, SERVERS)
    result = one_call.run(box, "codex")
    assert result.kind == "ok" and "web is left out: the variable WEB_TOKEN is not set" in result.transcript
    box.write(".mcp.json", '{"mcpServers": {')
    result = one_call.run(box, "codex")
    assert result.kind == "misconfigured" and ".mcp.json is not valid JSON" in result.reason


def test_cursors_file_keeps_the_users_servers_and_loses_autokgs_old_ones(box, adapter):
    own = {"mcpServers": {"mine": {"command": "a"}}, "other": 1}
    box.write(".cursor/mcp.json", json.dumps(own))
    write(box, {"notes": {"command": "b"}})
    adapter("cursor-agent").launch()
    assert list(box.read(".cursor/mcp.json")["mcpServers"]) == ["mine", "autokg-notes"]
    write(box, {})
    adapter("cursor-agent").launch()
    assert box.read(".cursor/mcp.json") == own


def test_the_example_is_usable_once_its_variables_are_set(adapter):
    example = shipped("templates") / "mcp.example.json"
    assert list(mcp.load(example).left_out) == ["huggingface", "compute"]
    os.environ.update(HF_TOKEN="a", COMPUTE_HOST="b", COMPUTE_USER="c", COMPUTE_IDENTITY_FILE="d")
    assert [server.name for server in mcp.load(example).usable] == [
        "docs",
        "arxiv",
        "huggingface",
        "browser",
        "compute",
    ]
