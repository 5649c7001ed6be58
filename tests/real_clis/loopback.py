"""Points a real agent program at a scripted model, with a made-up key."""

import json

from adapters import one_call
from standins.model_server import ModelServer, Reply

KEY = "made-up-key-0123456789"


def only(*tools):
    """Marks a test that is about these programs alone."""

    def mark(test):
        test.tools = tools
        return test

    return mark


def with_code_calls(events):
    """Codex's current models call tools from JavaScript, which they send as the raw input of a tool named `exec`."""

    def converted(request, reply, serial):
        content, ending = events(request, reply, serial)
        for item in (event.get("item", {}) for event in content):
            if item.get("name") == "exec":
                item.update(type="custom_tool_call", input=item.pop("arguments"))
        return content, ending

    return staticmethod(converted)


def _code(source):
    return Reply(calls=[("exec", f'// @exec: {{"yield_time_ms": 600000}}\n{source}')])


class RealProgram:
    def __init__(self, tool, box):
        self.tool, self.box = tool, box
        # Left to choose, Gemini CLI would first ask a routing model, which the script does not play.
        self.model = "gemini-2.5-pro" if tool == "gemini" else "opus"

    def point_at(self, url):
        """Returns the environment for it. Codex takes its address from the user's own settings."""
        if self.tool == "claude":
            quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "1"}
            return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, **quiet}
        if self.tool == "gemini":
            # It leaves a report of each failure in the temporary folder.
            return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY, "TMPDIR": str(self.box.base)}
        (self.box.home / ".codex").mkdir(exist_ok=True)
        (self.box.home / ".codex/config.toml").write_text(f'openai_base_url = "{url}/v1"\n')
        return {"CODEX_API_KEY": KEY}

    def shell(self, request, command):
        """A reply that runs a command to its end."""
        if self.tool != "codex":
            return request.shell(command)
        return _code(
            f"let r = await tools.exec_command({json.dumps({'cmd': command})}); text(r.output);\n"
            "while (r.session_id) {\n"
            "  r = await tools.write_stdin({session_id: r.session_id, yield_time_ms: 600000}); text(r.output);\n"
            "}"
        )

    def look_up(self, server):
        """A reply that calls the tool of an MCP server."""
        if self.tool == "codex":
            return _code(f"text(JSON.stringify(await tools.mcp__{server}__lookup({{}})))")
        return Reply(calls=[(f"mcp__{server}__lookup" if self.tool == "claude" else f"mcp_{server}_lookup", {})])

    def call(self, script, env=None, **options):
        """One call. Its result also has the `requests` that the model got."""
        with ModelServer(script) as server:
            env = {name: value for name, value in (self.point_at(server.url) | (env or {})).items() if value}
            result = one_call.run(self.box, self.tool, env, **{"model": self.model, **options})
        result.requests = server.requests
        return result
