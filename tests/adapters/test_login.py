"""Who is billed, and which secrets a program gets."""

import json
import os

import pytest
from adapters import fakes, one_call

from autokg.agents.adapters import claude, login

KEYS = {
    "claude": "ANTHROPIC_API_KEY",
    "codex": "CODEX_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "cursor-agent": "CURSOR_API_KEY",
}
SECRETS = dict.fromkeys([*KEYS.values(), "OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "KAGGLE_KEY"], "made-up-secret")


def secrets_given(box, tool, logged_in):
    fakes.install(box, tool, fakes.whole_call(tool), logged_in=logged_in)
    result = one_call.run(box, tool, SECRETS)
    given = SECRETS.keys() & fakes.env(box).keys()
    assert (f"billed to the account of {KEYS[tool]}" in result.transcript) == bool(given)
    return given


@pytest.mark.parametrize("tool", fakes.TOOLS)
def test_a_key_is_billed_only_if_there_has_been_no_other_login_or_it_is_named(box, tool):
    box.configure()
    assert secrets_given(box, tool, logged_in=False) == {KEYS[tool]}
    assert secrets_given(box, tool, logged_in=True) == set()
    assert secrets_given(box, tool, logged_in=False) == set(), "a lapsed subscription must not turn into a bill"
    box.configure(agent={"pass_env": [KEYS[tool]]})
    assert secrets_given(box, tool, logged_in=True) == {KEYS[tool]}


def test_a_key_is_not_billed_while_the_login_is_in_doubt(box, adapter):
    box.program("claude", "echo 'Segmentation fault'; exit 139")
    os.environ.update(SECRETS)
    assert "ANTHROPIC_API_KEY" not in adapter("claude").launch().secrets


def test_cloud_secrets_go_to_claude_only_where_that_cloud_is_chosen(box, adapter):
    assert not {"AWS_SECRET_ACCESS_KEY", "GOOGLE_APPLICATION_CREDENTIALS"} & set(adapter("claude").launch().secrets)
    os.environ["CLAUDE_CODE_USE_VERTEX"] = "1"
    assert "GOOGLE_APPLICATION_CREDENTIALS" in adapter("claude").launch().secrets
    (box.home / ".claude").mkdir()
    (box.home / ".claude/settings.json").write_text('{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}')
    assert "AWS_SECRET_ACCESS_KEY" in adapter("claude").launch().secrets


def test_codex_follows_the_users_provider_and_sandbox(box, adapter):
    (box.home / ".codex").mkdir()
    (box.home / ".codex/config.toml").write_text(
        'model_provider = "local"\nsandbox_mode = "danger-full-access"\n[model_providers.local]\nenv_key = "MY_KEY"\n'
    )
    launch = adapter("codex").launch()
    assert launch.secrets == ("MY_KEY",)
    assert {"danger-full-access", "model_providers.local.request_max_retries=2"} <= set(launch.argv)


def test_gemini_gets_the_users_settings_and_login_and_they_stay_as_they_are(box, adapter):
    own = '// mine\n{"ui": {"theme": "http://x"}, "security": {"auth": {"selectedType": "vertex-ai"}}}'
    fakes.install(box, "gemini", logged_in=True)
    (box.home / ".gemini/settings.json").write_text(own)
    made = adapter("gemini")
    launch = made.launch()
    folder = made.request.scratch / "gemini/.gemini"
    assert launch.env["GEMINI_CLI_HOME"] == str(folder.parent) and "GOOGLE_API_KEY" in launch.secrets
    assert json.loads((folder / "settings.json").read_text())["ui"] == {"theme": "http://x"}
    assert (folder / "oauth_creds.json").samefile(box.home / ".gemini/oauth_creds.json")
    assert (box.home / ".gemini/settings.json").read_text() == own


def test_gemini_uses_a_key_that_its_own_settings_choose(box, adapter):
    box.configure()
    os.environ.update(SECRETS)
    fakes.install(box, "gemini", logged_in=True)
    assert "GEMINI_API_KEY" not in adapter("gemini").launch().secrets
    (box.home / ".gemini/settings.json").write_text('{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
    assert "GEMINI_API_KEY" in adapter("gemini").launch().secrets


def test_a_personal_google_account_is_no_login_and_gives_way_to_a_key(box, adapter):
    box.configure()
    fakes.install(box, "gemini", logged_in=True)
    (box.home / ".gemini/.env").unlink()
    (box.home / ".gemini/settings.json").write_text('{"security": {"auth": {"selectedType": "oauth-personal"}}}')
    (refused,) = (finding for finding in adapter("gemini").checks() if finding.status == "fail")
    assert "GEMINI_API_KEY" in refused.remedy
    os.environ.update(SECRETS)
    made = adapter("gemini")
    assert "GEMINI_API_KEY" in made.launch().secrets
    assert "gemini-api-key" in (made.request.scratch / "gemini/.gemini/settings.json").read_text()
    os.environ["GOOGLE_CLOUD_PROJECT"] = "ours"
    assert "GEMINI_API_KEY" not in adapter("gemini").launch().secrets


def test_claude_is_ready_only_with_a_login_of_its_own(box, adapter):
    os.environ["ANTHROPIC_API_KEY"] = "made-up-secret"
    assert not claude.is_ready()
    box.program("claude", "printf '\\xff{'; exit 3")
    assert not claude.is_ready()
    fakes.install(box, "claude", logged_in=False)
    assert not claude.is_ready()
    fakes.install(box, "claude", logged_in=True)
    assert claude.is_ready()


def test_a_status_command_that_hangs_is_given_up(box, adapter):
    box.program("claude", "sleep 600")
    assert login.ask(["claude"], seconds=0.1) is None
