"""Fake agent programs, and events in the shapes that the real ones print. Cursor's follow its documentation."""

import json
import shlex

TOOLS = ["claude", "codex", "gemini", "cursor-agent"]
COMMAND, OUTPUT, WORDS = "ls data", "train.csv", "The work is done."


def install(box, tool, events=(), code=0, stderr="", before="", after="", logged_in=False):
    """A program that notes how it was called, runs `before`, prints the events, runs `after` and exits."""
    base = shlex.quote(str(box.base))
    (box.base / f"{tool}.out").write_text("".join(f"{e if isinstance(e, str) else json.dumps(e)}\n" for e in events))
    (box.base / f"{tool}.err").write_text(stderr)
    box.program(
        tool,
        f"""case $1 in
  --version) echo "{tool} 1.2.3"; exit ;;
  auth | login | status) {_STATUS[tool][logged_in]}; exit ;;
esac
printf '%s\\0' "$@" > {base}/argv; env -0 > {base}/env; cat > {base}/stdin
{before}
cat {base}/{tool}.out; cat {base}/{tool}.err >&2
{after}
exit {code}""",
    )
    if tool == "gemini":
        (box.home / ".gemini").mkdir(exist_ok=True)
        # Only an organisation's sign-in works, which names a project.
        for name, text in {"oauth_creds.json": "{}", ".env": "GOOGLE_CLOUD_PROJECT=ours\n"}.items():
            path = box.home / ".gemini" / name
            path.write_text(text) if logged_in else path.unlink(missing_ok=True)


def argv(box):
    return (box.base / "argv").read_text().split("\0")[:-1]


def env(box):
    return dict(pair.split("=", 1) for pair in (box.base / "env").read_text().split("\0")[:-1])


# Logged out, then logged in. Like the real one, this Claude Code takes any key for a login.
_STATUS = {
    "claude": [
        """[[ $ANTHROPIC_API_KEY ]] && echo '{"loggedIn": true}' || { echo '{"loggedIn": false}'; false; }""",
        """echo '{"loggedIn": true, "authMethod": "claude.ai", "subscriptionType": "max"}'""",
    ],
    "codex": ["echo 'Not logged in' >&2; false", "echo 'Logged in using ChatGPT' >&2"],
    "gemini": ["false", "false"],
    "cursor-agent": ["echo 'Not logged in'", "echo 'Logged in as someone'"],
}


def claude_message(identity, *blocks, model="model-1", **usage):
    return {"type": "assistant", "message": {"id": identity, "model": model, "content": blocks, "usage": usage}}


def claude_result(**fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": WORDS, **fields}


def work(tool, command=COMMAND, output=OUTPUT, words=WORDS):
    """The events of a call that runs one command and says something, up to its final event."""
    said = {"content": [{"type": "text", "text": words}]}
    shell = {"type": "command_execution", "command": f"/bin/bash -c {shlex.quote(command)}"}
    cursor = {"args": {"command": command}}
    return {
        "claude": [
            {"type": "system", "subtype": "init", "model": "model-1", "mcp_servers": []},
            claude_message("m1", {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": command}}),
            {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "t1", "content": output}]}},
            claude_message("m2", *said["content"]),
        ],
        "codex": [
            {"type": "thread.started", "thread_id": "thread-1"},
            {"type": "turn.started"},
            {"type": "item.started", "item": shell},
            {"type": "item.completed", "item": {**shell, "aggregated_output": output, "exit_code": 0}},
            {"type": "item.completed", "item": {"type": "agent_message", "text": words}},
        ],
        "gemini": [
            {"type": "init", "model": "model-1"},
            {"type": "message", "role": "user", "content": "Do the work."},
            {"type": "tool_use", "tool_name": "run_shell_command", "parameters": {"command": command}},
            {"type": "tool_result", "status": "success", "output": output},
            *({"type": "message", "role": "assistant", "content": part} for part in (words[:5], words[5:])),
        ],
        "cursor-agent": [
            {"type": "system", "subtype": "init", "model": "model-1"},
            {"type": "tool_call", "subtype": "started", "tool_call": {"shellToolCall": cursor}},
            {"type": "tool_call", "subtype": "completed",
             "tool_call": {"shellToolCall": {**cursor, "result": {"success": {"stdout": output}}}}},
            {"type": "assistant", "message": said},
        ],
    }[tool]  # fmt: skip


def success(tool, words=WORDS):
    """The final event of a call that used 100 fresh tokens, 20 of output and 7 from a cache."""
    tokens = {"inputTokens": 100, "outputTokens": 20}
    gemini = {"input_tokens": 107, "cached": 7, "input": 100, "output_tokens": 15, "total_tokens": 127}
    return {
        "claude": claude_result(
            result=words, modelUsage={"model-1": {**tokens, "cacheReadInputTokens": 7, "costUSD": 0.25}}
        ),
        "codex": {
            "type": "turn.completed",
            "usage": {"input_tokens": 107, "cached_input_tokens": 7, "output_tokens": 20},
        },
        "gemini": {"type": "result", "status": "success", "stats": {**gemini, "models": {"model-1": gemini}}},
        "cursor-agent": {
            "type": "result",
            "is_error": False,
            "result": words,
            "usage": {**tokens, "cacheReadTokens": 7},
        },
    }[tool]


def whole_call(tool):
    return [*work(tool), success(tool)]


def failure(tool, message, error=None, **fields):
    """The last events of a failed call. `error` is Claude Code's name for the failure."""
    return {
        "claude": [
            {**claude_message("e", {"type": "text", "text": message}, model="<synthetic>"), "error": error},
            claude_result(is_error=True, result=message, **fields),
        ],
        "codex": [{"type": "error", "message": message}, {"type": "turn.failed", "error": {"message": message}}],
        "gemini": [{"type": "result", "status": "error", "error": {"type": error, "message": message}}],
    }[tool]
