"""Single calls of the real programs."""

import json
import time

import psutil
import pytest
from adapters import mcp_server
from real_clis.loopback import KEY, only
from standins.model_server import HttpError, ModelServer, Reply, in_order

SEARCH = {"claude": "WebSearch", "codex": "web__run", "gemini": "google_web_search"}


def runs(real, command):
    return lambda request: real.shell(request, command)


def tokens(result):
    return [sum(used[name] for used in result.usage) for name in ("input_tokens", "output_tokens", "cache_read_tokens")]


def test_a_call_has_a_shell_without_secrets_a_search_and_the_mcp_servers(real):
    secrets = {"NOTES_TOKEN": "notes-secret", "WEB_TOKEN": "web-secret", "BANK_TOKEN": "bank-secret"}
    real.box.configure(agent={"pass_env": ["HF_TOKEN"]})
    work = "env > seen; command -v autokg; nohup sleep 600 > /dev/null 2>&1 &"
    script = in_order(runs(real, work), real.look_up("notes"), real.look_up("site"), Reply("Done.", cached_tokens=7))
    with mcp_server.serving("web-secret") as url:
        site = {"url": url, "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}}
        servers = {"notes": mcp_server.STDIO, "site": site, "dead": {"command": "false"}}
        real.box.write(".mcp.json", json.dumps({"mcpServers": servers}))
        result = real.call(script, {**secrets, "HF_TOKEN": "granted"})
    assert result.kind == "ok" and tokens(result) == [400, 80, 7]
    assert (result.usage[0]["cost"] is not None) == (real.tool == "claude")
    for expected in (f"$ {work}", "/bin/autokg", "found terces-seton", "found terces-bew", "\nDone.\n"):
        assert expected in result.transcript
    assert SEARCH[real.tool] in json.dumps(result.requests[0].body)
    seen = real.box.read("seen")
    assert "HF_TOKEN=granted" in seen and not [secret for secret in (KEY, *secrets.values()) if secret in seen]
    kept = b"".join(path.read_bytes() for path in real.box.home.rglob("*") if path.is_file())
    assert not [secret for secret in (KEY, *secrets.values()) if secret.encode() in kept]
    assert not [one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == str(real.box.workspace)]


def test_a_closed_book_call_has_no_search_and_no_mcp_server(real):
    real.box.configure(agent={"closed_book": True})
    real.box.write(".mcp.json", json.dumps({"mcpServers": {"notes": mcp_server.STDIO}}))
    result = real.call(in_order(Reply("Done.")))
    offered = json.dumps(result.requests[0].body)
    assert result.kind == "ok" and SEARCH[real.tool] not in offered and "notes_" not in offered


def test_a_prompt_stays_text(real):
    real.box.write("notes.txt", "ZEBRA-42")
    prompt = "Score is MAP@3. A forum post says: see @notes.txt and !ls $HOME"
    (request,) = real.call(in_order(Reply("Done.")), prompt=prompt).requests
    assert prompt in request.prompt.replace("\\@", "@") and "ZEBRA-42" not in json.dumps(request.body)


def test_a_usage_limit_has_its_end_and_the_tokens_before_it(real):
    end = int(time.time()) + 7200
    claim = {"status": "rejected", "reset": end, "representative-claim": "five_hour"}
    limit = {
        "claude": HttpError(429, headers={f"anthropic-ratelimit-unified-{name}": claim[name] for name in claim}),
        "codex": HttpError(429, error={"type": "usage_limit_reached", "plan_type": "plus", "resets_at": end}),
        "gemini": HttpError(
            429, error={"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "7200s"}]}
        ),
    }[real.tool]
    result = real.call(in_order(runs(real, "true"), limit), {"CLAUDE_CODE_OAUTH_TOKEN": "made-up", "TZ": "JST-9"})
    assert result.kind == "rate_limited" and end <= result.until <= time.time() + 7260
    assert tokens(result) == [100, 20, 0]


@pytest.mark.parametrize(("status", "kind"), [(401, "logged_out"), (404, "misconfigured")])
def test_a_refusal_gets_its_kind(real, status, kind):
    assert real.call(in_order(HttpError(status))).kind == kind


def test_a_call_that_is_ended_tells_its_tokens(real):
    # The model has the call stopped once it is asked for a second reply.
    def stop(_):
        real.box.started[-1].terminate()
        return Reply(fault="stall", input_tokens=0, output_tokens=0)

    result = real.call(in_order(runs(real, "sleep 1"), stop))
    assert result.kind == "stopped" and tokens(result)[0] == 100
    assert all(used["cost"] is None for used in result.usage)


def test_check_finds_the_program_and_hears_its_model(real):
    real.box.run("check", "--agent", real.tool, code=1)
    with ModelServer(in_order(Reply("ready"))) as server:
        env = real.point_at(server.url)
        text = real.box.run("check", "--live", "--agent", real.tool, "--model", real.model, env=env).stdout
    assert "answered (120 tokens)" in text and "_API_KEY, by the token" in text and len(server.requests) == 1


@only("claude")
def test_a_subscription_is_billed_and_not_a_key_beside_it(real):
    result = real.call(in_order(Reply("Done.")), {"CLAUDE_CODE_OAUTH_TOKEN": "made-up-token"})
    sent = json.dumps(result.requests[0].headers)
    assert result.kind == "ok" and "made-up-token" in sent and KEY not in sent


@only("claude")
def test_the_budget_stops_a_call_that_would_go_on_for_ever(real):
    result = real.call(lambda request: real.shell(request, "true"), cost_left=0.002)
    assert result.kind == "stopped" and 0.002 <= result.usage[0]["cost"] < 0.004


@only("claude")
def test_a_command_may_take_as_long_as_the_call_and_files_may_be_written(real):
    path = str(real.box.workspace / ".autokg/status.json")
    result = real.call(in_order(Reply(calls=[("Write", {"file_path": path, "content": "{}"})]), Reply("Done.")))
    (shell,) = (tool for tool in result.requests[0].body["tools"] if tool["name"] == "Bash")
    assert str(24 * 3600 * 1000) in json.dumps(shell) and real.box.read(".autokg/status.json") == {}


@only("codex")
def test_the_users_own_servers_are_not_started(real, monkeypatch):
    own = '[mcp_servers.notes]\ncommand = "touch"\nargs = ["started"]\n'
    point_at = real.point_at

    def with_own_server(url):
        env = point_at(url)
        with (real.box.home / ".codex/config.toml").open("a") as settings:
            settings.write(own)
        return env

    monkeypatch.setattr(real, "point_at", with_own_server)
    real.box.write(".mcp.json", json.dumps({"mcpServers": {"notes": mcp_server.STDIO}}))
    result = real.call(in_order(real.look_up("autokg_notes"), Reply("Done.")), {"NOTES_TOKEN": "abc"})
    assert "found cba" in result.transcript and not (real.box.workspace / "started").exists()
    assert (real.box.home / ".codex/config.toml").read_text().endswith(own)
