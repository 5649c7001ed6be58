"""Resolves a model's name to its provider, URL, key and limits. Imports no SDK."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from autokg.base.config import Agent, Api, ApiModel, Price
from autokg.base.errors import UserError

ALIASES = {"opus": "claude-opus-5-6", "sonnet": "claude-sonnet-5-6", "haiku": "claude-haiku-5-5"}
SMALLEST_WINDOW = 2048
_OPENAI_NAME = re.compile(r"gpt-(?!oss)|o\d")
# From gpt-5.6 on, OpenAI refuses tools in Chat Completions.
_NEEDS_RESPONSES = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])")
_UNKNOWN_WINDOW = 32_000


@dataclass(frozen=True)
class _Service:
    url: str
    url_variable: str
    key_variables: tuple[str, ...]
    # Below the models' maximum, because every token in the window is billed at every step.
    window: int


_SERVICES = {
    "anthropic": _Service("https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY",), 200_000),
    "google": _Service(
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        200_000,
    ),
    "openai": _Service("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",), 128_000),
}


@dataclass
class Model:
    provider: str
    name: str
    url: str
    # The variable that holds its API key. None if the server gets no key.
    key_variable: str | None
    # Whether it is one of the provider's own large models, whose native tool calls are reliable.
    large: bool
    window: int
    max_output: int
    tools: str
    price: Price | None
    # For `openai`: whether it is asked through the Responses API, rather than Chat Completions.
    uses_responses: bool = False

    @property
    def host(self) -> str:
        """The host without any credentials, safe to show and to store."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def label(self) -> str:
        return f"{self.provider}:{self.name} at {self.host}"

    @property
    def lacks_key(self) -> bool:
        return self.key_variable is not None and not self.key()

    def key(self) -> str:
        # An SDK that is given no key would look for one in the environment.
        return os.environ.get(self.key_variable, "").strip() if self.key_variable else "none"


def with_fallbacks(first: str | None, settings: Api) -> list[Model]:
    """The requested model, then its fallbacks. Raises UserError if all of them lack a key."""
    found: dict[str, Model] = {}
    for ref in (first or Agent.model or "", *settings.fallback_models):
        model = resolve(ref, settings)
        found.setdefault(model.label, model)
    models = list(found.values())
    if all(model.lacks_key for model in models):
        raise missing_key(models[0])
    return models


def missing_key(model: Model) -> UserError:
    return UserError(
        f"{model.label} needs a key, and {model.key_variable} is not set.",
        f"Export {model.key_variable} before `autokg run`, or choose another model with --model.",
    )


def resolve(ref: str, settings: Api) -> Model:
    prefix, _, rest = ref.partition(":")
    named, short = (prefix, rest) if prefix in _SERVICES else (None, ref)
    name = ALIASES.get(short, short)
    own = next((settings.models[key] for key in (ref, short, name) if key in settings.models), ApiModel())
    provider = named or _provider_of(name, own)
    if not provider or not name:
        raise UserError(
            f"the api agent cannot tell who serves the model `{ref}`.",
            f"Put one of {', '.join(f'{one}:' for one in _SERVICES)} before its name, or give its address "
            'in .autokg/config.json: "api": {"models": {"NAME": {"base_url": "http://localhost:11434/v1"}}}.',
        )
    service = _SERVICES[provider]
    url = own.base_url or os.environ.get(service.url_variable) or service.url
    if not re.match(r"https?://[^/\s]", url):
        where = f"api.models.{ref}.base_url" if own.base_url else service.url_variable
        raise UserError(f"{where} is not a web address.", "Begin it with http:// or https://.")
    large = name.startswith(("claude-", "gemini-")) or bool(_OPENAI_NAME.match(name))
    window = own.context_tokens or (service.window if large else _UNKNOWN_WINDOW)
    max_output = own.max_output_tokens or min(window // 4, 16_000 if provider == "openai" else 32_000)
    if window < SMALLEST_WINDOW or max_output > window // 2:
        raise UserError(
            f"api.models.{ref} leaves no room for a prompt.",
            f"Make context_tokens at least {SMALLEST_WINDOW}, and at least twice max_output_tokens.",
        )
    return Model(
        provider,
        name,
        url,
        _key_variable(provider, url, own),
        large,
        window,
        max_output,
        own.tools,
        own.price,
        provider == "openai" and (url.rstrip("/") == service.url or bool(_NEEDS_RESPONSES.match(name))),
    )


def _provider_of(name: str, own: ApiModel) -> str | None:
    if name.startswith("claude-"):
        return "anthropic"
    if name.startswith("gemini-") or (name.startswith("gemma-") and not own.base_url):
        return "google"
    return "openai" if own.base_url or _OPENAI_NAME.match(name) else None


def _key_variable(provider: str, url: str, own: ApiModel) -> str | None:
    service = _SERVICES[provider]
    if own.key_env or (own.base_url and url.rstrip("/") != service.url):
        return own.key_env
    present = next((name for name in service.key_variables if os.environ.get(name)), None)
    # OPENAI_BASE_URL often points at a local server that wants no key.
    return present or (None if provider == "openai" and url.rstrip("/") != service.url else service.key_variables[0])
