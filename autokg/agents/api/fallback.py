"""Gets the next reply from a chain of models: it retries, adapts the request, and falls back to the next model."""

import time
from dataclasses import dataclass
from time import sleep

from autokg.agents.api import health, request
from autokg.agents.api.contract import Prompt, Provider, Reply
from autokg.agents.api.conversation import Conversation, size
from autokg.agents.api.events import Events
from autokg.agents.api.failures import Failure
from autokg.agents.api.meter import Meter
from autokg.agents.api.models import SMALLEST_WINDOW, Model, missing_key
from autokg.agents.api.providers import provider_for
from autokg.agents.contract import Outcome, OutcomeKind
from autokg.base.config import Config
from autokg.base.text import duration, one_line

# Waiting here keeps the conversation. The loop handles a longer wait, which `status` then shows.
_LONGEST_WAIT_SECONDS = 120
# When every model has failed, the call ends with the failure that should clear soonest.
_SOONEST: list[OutcomeKind] = ["outage", "rate_limited", "crashed", "out_of_credit", "logged_out", "misconfigured"]


@dataclass
class Ended(Exception):
    outcome: Outcome


class FallbackChain:
    def __init__(self, models: list[Model], settings: Config, events: Events, cost_left: float | None) -> None:
        self._settings = settings.api
        self._longest_wait = min(_LONGEST_WAIT_SECONDS, settings.agent.inactivity_minutes * 60 / 2)
        self._events = events
        self._cost_left = cost_left
        self._meter = Meter(events)
        self._providers: dict[str, Provider] = {}
        self._models = [model for model in models if not model.lacks_key]
        self._failed: dict[str, Outcome] = {}
        self._changed_api: set[str] = set()
        for model in models:
            if model.lacks_key:
                events.say("note", missing_key(model).cause)
        # If every model is rate limited, try one anyway: the loop has waited, or the user may have a new key.
        soonest = min(self._models, key=lambda model: health.limited_until(model) or 0)
        self._switch_to(next(iter(self._ready()), soonest))

    def ask(self, conversation: Conversation) -> Reply:
        """The next reply. Raises Ended when no model or no budget is left."""
        retries = 0
        while True:
            if self._cost_left is not None and self._meter.known_cost >= self._cost_left:
                raise Ended(Outcome("stopped", "it reached --max-cost"))
            model, prompt = self.model, conversation.prompt(self.model)
            if model.label not in self._providers:
                self._providers[model.label] = provider_for(model, self._settings.stall_seconds)
            try:
                reply = request.send(self._providers[model.label], model, prompt, self._meter)
            except Failure as failure:
                if self._adapt(failure, prompt, conversation):
                    continue
                if self._back_off(failure, retries):
                    retries += 1
                    continue
                self.drop(_outcome(model, failure, conversation.begun, self._events))
                retries = 0
                continue
            conversation.calibrate(prompt, reply.usage.prompt_tokens)
            health.answered(model)
            # A call may last hours, so a model that was down or limited gets another chance when this one fails.
            transient = ("outage", "rate_limited")
            self._failed = {label: why for label, why in self._failed.items() if why.kind not in transient}
            return reply

    def drop(self, why: Outcome) -> None:
        """Give up on the current model, and switch to the next. Raises Ended if there is none."""
        why.reason = f"{self.model.label}: {why.reason}"
        self._failed[self.model.label] = why
        health.failed(self.model, why.until)
        if ready := self._ready():
            self._events.say("note", why.reason)
            self._switch_to(ready[0])
            return
        outcomes = [
            self._failed.get(model.label)
            or Outcome("rate_limited", f"{model.label}: still limited", health.limited_until(model))
            for model in self._models
        ]
        outcomes.sort(key=lambda one: (_SOONEST.index(one.kind), one.until or 0))
        raise Ended(Outcome(outcomes[0].kind, "; ".join(one.reason for one in outcomes), outcomes[0].until))

    def _switch_to(self, model: Model) -> None:
        self.model = model
        self._events.say("note", f"Using {model.label}.")

    def _ready(self) -> list[Model]:
        untried = [model for model in self._models if model.label not in self._failed]
        return health.ranked([model for model in untried if not health.limited_until(model)])

    def _adapt(self, failure: Failure, prompt: Prompt, conversation: Conversation) -> bool:
        """Adapt the request to the failure, if that may help. Returns whether it did."""
        model = self.model
        if failure.kind == "no_tools" and model.tools == "auto":
            model.tools, change = "text", "Calling tools in plain text."
        elif failure.kind == "wrong_api" and model.label not in self._changed_api:
            self._changed_api.add(model.label)
            model.uses_responses = not model.uses_responses
            conversation.compact()
            change = f"Using {'the Responses API' if model.uses_responses else 'Chat Completions'}."
        elif failure.kind == "too_long" and model.window > SMALLEST_WINDOW:
            model.window = max(SMALLEST_WINDOW, min(model.window, size(prompt) + model.max_output) * 2 // 3)
            model.max_output = min(model.max_output, model.window // 4)
            change = f"Keeping to a window of {model.window:,} tokens."
        elif failure.kind == "rejected" and conversation.compact():
            change = "Sending the steps so far as a log."
        else:
            return False
        self._events.say("note", f"{_brief(failure, self._events)} {change}")
        return True

    def _back_off(self, failure: Failure, retries: int) -> bool:
        """Back off before a retry, if one is worthwhile. Returns whether it did."""
        most = self._settings.retries
        if failure.delay is None and len(self._ready()) > 1:
            most = min(most, 1)
        seconds = min(2.0 ** (retries + 1), self._longest_wait) if failure.delay is None else failure.delay
        if failure.kind not in ("outage", "rate_limited") or retries >= most or seconds > self._longest_wait:
            return False
        self._events.say("note", f"{_brief(failure, self._events)} Trying again in {duration(seconds)}.")
        sleep(seconds)
        return True


def _brief(failure: Failure, events: Events) -> str:
    # Redact first: a truncated key would not be recognised.
    return one_line(events.redact(failure.reason), 200).rstrip(".") + "."


def _outcome(model: Model, failure: Failure, begun: bool, events: Events) -> Outcome:
    reason = _brief(failure, events)
    match failure.kind:
        case "outage" | "rate_limited" | "crashed":
            return Outcome(failure.kind, reason, time.time() + failure.delay if failure.delay else None)
        case "logged_out":
            key = model.key_variable or "a variable, name that in key_env under api.models"
            return Outcome("logged_out", f"{reason} Put a valid key in {key}, and run again.")
        case "out_of_credit":
            return Outcome("out_of_credit", f"{reason} Add credit, or raise the account's limit.")
        case "too_long":
            return Outcome("misconfigured", f"{reason} Give its server a larger window, or choose another model.")
        case "rejected" if begun:
            return Outcome("crashed", reason)
        case _:
            return Outcome("misconfigured", f"{reason} Check the model's name, and its entry under api.models.")
