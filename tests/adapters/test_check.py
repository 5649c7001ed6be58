"""autokg check"""

import json
import os
import socket

import psutil
import pytest
from adapters import fakes, mcp_server
from standins.model_server import ModelServer, Reply, in_order

from autokg.agents.preflight import programs


@pytest.fixture
def workspace(box):
    box.write("competition.json", "{}")
    fakes.install(box, "claude", fakes.whole_call("claude"), logged_in=True)
    # Importing the real LightGBM is most of a check's time.
    box.write("stand-in/lightgbm.py", "__version__ = '4.0'")
    box.env["PYTHONPATH"] = str(box.workspace / "stand-in")
    return box


def check(box, *arguments, **options):
    """The findings by the first words of their heading and their topic. The last of each wins."""
    report = box.json("check", *arguments, **options)
    assert report["ok"] == (options.get("code", 0) == 0)
    assert all(row["remedy"] for row in report["findings"] if row["status"] != "ok")
    return {(row["section"].split(" (")[0], row["topic"]): row for row in report["findings"]}


def test_outside_a_workspace_it_checks_what_init_would_choose(box):
    text = box.run("check").stdout
    assert "Agent autopilot" in text and "with OpenMP" in text and "A run can start" in text
    assert "\x1b" not in text and not list(box.workspace.iterdir())


def test_it_says_which_guard_the_audits_have(workspace):
    assert "portable guard, since bubblewrap" in check(workspace)["Dependencies", "audits"]["detail"]
    workspace.program("bwrap", "exit 0")
    assert check(workspace)["Dependencies", "audits"]["detail"] == "replays run in bubblewrap"


def test_it_says_who_is_billed_and_sends_no_prompt(workspace):
    text = workspace.run("check", env={"ANTHROPIC_API_KEY": "made-up-secret"}).stdout
    assert "your Claude Max subscription" in text and "ANTHROPIC_API_KEY is set, and kept from claude" in text
    assert "made-up-secret" not in text and not (workspace.base / "stdin").exists()
    fakes.install(workspace, "codex")
    found = check(workspace, "--agent", "codex", env={"CODEX_API_KEY": "made-up-secret"})
    assert "CODEX_API_KEY" in found["Agent codex", "billed"]["detail"]


def test_each_roles_agent_is_checked_and_a_fallback_only_warns(workspace):
    workspace.configure(agent={"fallback_by_role": {"planner": {"cli_tool": "gemini"}}})
    found = check(workspace)
    assert found["Agent gemini", "program"]["status"] == "warn"
    assert "npm install" in found["Agent gemini", "program"]["remedy"]
    workspace.configure(agent={"cli_by_role": {"reviewer": "codex"}})
    fakes.install(workspace, "codex", logged_in=False)
    found = check(workspace, code=1)
    assert found["Agent codex", "login"]["remedy"] == "Log in: codex login"
    assert found["Agent claude", "login"]["status"] == "ok"


@pytest.mark.parametrize(
    ("error", "status"), [(None, "ok"), ("rate_limit", "warn"), ("model_not_found", "fail"), ("billing_error", "fail")]
)
def test_live_sends_one_prompt_away_from_the_workspace(workspace, error, status):
    events = fakes.failure("claude", "No.", error) if error else fakes.whole_call("claude")
    fakes.install(workspace, "claude", events, before=": > touched", logged_in=True)
    found = check(workspace, "--live", "--model", "haiku", code=int(status == "fail"))
    assert found["Agent claude", "live"]["status"] == status
    assert "haiku" in fakes.argv(workspace) and not (workspace.workspace / "touched").exists()


def test_live_reaches_the_api_agents_model_with_the_workspaces_settings(workspace):
    with ModelServer(in_order(Reply("ready"))) as server:
        models = {"tiny": {"base_url": f"{server.url}/v1"}}
        workspace.configure(agent={"cli_tool": "api", "model": "tiny"}, api={"models": models})
        found = check(workspace, "--live")
    assert found["Agent api", "live"]["status"] == "ok" and {one.model for one in server.requests} == {"tiny"}


@pytest.mark.parametrize(
    ("agent", "named"),
    [({"modle": "x"}, "agent.model"), ({"cli_tool": "command"}, "agent.command is not set"),
     ({"cli_tool": "command", "command": ["./gone"]}, "./gone")],
)  # fmt: skip
def test_bad_settings_fail_and_the_rest_is_still_checked(workspace, agent, named):
    workspace.configure(agent=agent)
    text = workspace.run("check", code=1).stdout
    assert named in text and "Dependencies" in text and "could not start" in text


def test_missing_dependencies_fail(workspace):
    workspace.write("stand-in/lightgbm.py", "raise OSError('libgomp.so.1: cannot open shared object file')")
    (workspace.bin / "jq").unlink()
    found = check(workspace, code=1)
    assert [found["Dependencies", name]["status"] for name in ("jq", "LightGBM", "tmux")] == ["fail", "fail", "warn"]
    assert "OpenMP" in found["Dependencies", "LightGBM"]["detail"]


def test_each_mcp_server_is_greeted_and_then_ended(workspace):
    def web(url, token="${WEB_TOKEN}"):
        return {"url": url, "headers": {"Authorization": f"Bearer {token}"}}

    def shell(script, *arguments, **env):
        return {"command": "sh", "args": ["-c", script, "sh", *arguments], "env": env}

    lookup = [mcp_server.STDIO["command"], *mcp_server.STDIO["args"]]
    refusal = json.dumps({"jsonrpc": "2.0", "id": 1, "error": {"code": -32603, "message": "not today"}})

    with (
        mcp_server.serving("web-secret") as plain,
        mcp_server.serving("web-secret", streams=True) as streaming,
        socket.socket() as closed,
    ):
        closed.bind(("127.0.0.1", 0))
        servers = {
            "notes": (mcp_server.STDIO, "answered, with 1 tool"),
            "plain": (web(plain), "answered, with 1 tool"),
            "streaming": (web(streaming), "answered, with 1 tool"),
            "refusing": (web(plain, "wrong"), "HTTP 401"),
            "down": (web(f"http://127.0.0.1:{closed.getsockname()[1]}"), "cannot be reached"),
            "missing": (web(plain.replace("/mcp", "/missing")), "HTTP 404"),
            "page": (web(plain.replace("/mcp", "/page")), "no MCP answer to initialize"),
            "data": (web(plain.replace("/mcp", "/data")), "no MCP answer to initialize"),
            "no-port": (web("http://127.0.0.1:port/mcp"), "is malformed"),
            "two-lines": (web(plain, "web-secret\nmore"), "is malformed"),
            "unwilling": (shell(f"read line; echo '{refusal}'; read line"), "it refused initialize: not today"),
            "chatty": (shell('echo "key $K"; exec "$@"', *lookup, K="written-secret"), "answered, with 1 tool"),
            "absent": ({"command": "no-such-program"}, "cannot be started"),
            "dying": (shell('echo "bad key $K" >&2', K="written-secret"), "It said: bad key [K]"),
            "silent": (shell("sleep 600 & echo $! > child.pid; wait"), "no answer within"),
            "unset": (web("${NOWHERE}"), "NOWHERE is not set"),
        }
        workspace.write(".mcp.json", json.dumps({"mcpServers": {name: one[0] for name, one in servers.items()}}))
        env = {"WEB_TOKEN": "web-secret", "NOTES_TOKEN": "notes-secret"}
        done = workspace.run("check", "--json", "--mcp-timeout", 4, env=env)
    assert done.stderr == "" and "-secret" not in done.stdout
    found = {(row["section"], row["topic"]): row for row in json.loads(done.stdout)["findings"]}
    assert all(row["remedy"] for row in found.values() if row["status"] != "ok")
    for name, (_, expected) in servers.items():
        assert expected in found["MCP servers", name]["detail"]
        assert found["MCP servers", name]["status"] == ("ok" if "answered, with" in expected else "warn")
    assert not psutil.pid_exists(int(workspace.read("child.pid")))


KEY_FILE = '{"username": "me", "key": "made-up-secret"}'


@pytest.mark.parametrize(
    ("env", "files", "status", "expected"),
    [
        ({}, {}, "warn", "none found"),
        ({"KAGGLE_API_TOKEN": "made-up-secret"}, {".kaggle/access_token": "t"}, "ok", "KAGGLE_API_TOKEN"),
        ({}, {".kaggle/access_token.txt": "made-up-secret", ".kaggle/kaggle.json": KEY_FILE}, "warn", "wins over"),
        ({"KAGGLE_USERNAME": "me", "KAGGLE_KEY": "other"}, {".kaggle/kaggle.json": KEY_FILE}, "ok", "KAGGLE_KEY"),
        ({}, {".kaggle/kaggle.json": KEY_FILE, ".kaggle/credentials.json": "{}"}, "ok", "kaggle.json"),
        ({}, {".kaggle/credentials.json": "{}"}, "ok", "OAuth"),
        ({"KAGGLE_KEY": "made-up-secret"}, {}, "warn", "only together"),
        ({}, {".kaggle/kaggle.json": "{"}, "warn", "does not hold"),
    ],
)  # fmt: skip
def test_the_kaggle_login_is_found_in_kaggles_order(box, adapter, env, files, status, expected):
    for name, value in env.items():
        os.environ[name] = value
    for name, text in files.items():
        (box.home / name).parent.mkdir(exist_ok=True)
        (box.home / name).write_text(text)
    finding = programs.kaggle()
    assert finding.status == status and expected in finding.detail and "made-up-secret" not in repr(finding)
