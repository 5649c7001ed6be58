"""The tool loop: request a reply, run its tool calls and append their results, until it makes no call."""

import time

from autokg.agents.api import text_protocol, tools
from autokg.agents.api.contract import Reply, Step, encodable
from autokg.agents.api.conversation import Conversation, result_limit
from autokg.agents.api.events import Events
from autokg.agents.api.fallback import Ended, FallbackChain
from autokg.agents.api.models import with_fallbacks
from autokg.agents.api.repetition import RepeatedSteps
from autokg.agents.api.templates import Templates
from autokg.agents.contract import Outcome
from autokg.base.config import Config
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace

# Consecutive repeated steps before the model is warned, and before it is dropped.
_REPEATS_TO_WARN, _REPEATS_TO_DROP = 2, 5
# A step that takes this long is polling for something, so its repetition is not counted.
_WAITING_SECONDS = 20


def run(task: str, workspace: Workspace, settings: Config, events: Events, cost_left: float | None = None) -> Outcome:
    try:
        outcome = _Loop(task, workspace, settings, events, cost_left).run(settings.api.max_steps)
    except Ended as ended:
        outcome = ended.outcome
    except UserError as error:
        outcome = Outcome("misconfigured", str(error))
    events.result(outcome)
    return outcome


class _Loop:
    def __init__(
        self, task: str, workspace: Workspace, settings: Config, events: Events, cost_left: float | None
    ) -> None:
        if not task.strip():
            raise UserError("the prompt is empty.", "Give it on standard input.")
        models = with_fallbacks(settings.agent.model, settings.api)
        keys = {model.key_variable for model in models if model.key_variable}
        events.hide(keys)
        self._events = events
        self._templates = Templates(workspace)
        self._tools = tools.Tools(workspace, settings.agent, keys, events, self._templates)
        self._conversation = Conversation(task, self._tools.offered, self._templates, events)
        self._chain = FallbackChain(models, settings, events, cost_left)
        self._repeats = RepeatedSteps()
        self._has_acted = self._was_nudged = False

    def run(self, max_steps: int) -> Outcome:
        for _ in range(max_steps):
            step = self._read(self._chain.ask(self._conversation))
            if not step.calls and not step.remark:
                return Outcome("ok")
            self._act(step)
        return Outcome("crashed", f"it was not done after api.max_steps ({max_steps}) replies")

    def _read(self, reply: Reply) -> Step:
        """Parse a reply into a step. An incomplete reply is neither run nor kept."""
        model = self._chain.model
        if reply.finish != "stop":
            return Step("", remark=self._templates(f"remarks/{reply.finish}"))
        in_text = model.tools == "text"
        may_switch = model.tools == "auto" and not model.large
        text, text_call = reply.text.strip(), None
        if in_text or not model.large:
            untagged = tools.ARGUMENTS if in_text or not self._has_acted else ()
            text, text_call = text_protocol.parse(reply.text, untagged)
        self._events.say("text", text)
        if reply.calls:
            return Step(text, reply.calls, native=reply.native)
        if may_switch and (text_call or not self._has_acted):
            # The server drops this model's native tool calls, or never showed it the tools.
            self._events.say("note", "Calling tools in plain text.")
            model.tools, in_text = "text", True
        if text_call and in_text:
            if text_call.arguments is None:
                return Step(text, remark=self._templates("remarks/malformed"))
            return Step(text, [text_call])
        if not self._was_nudged and (not text or (in_text and not self._has_acted)):
            self._was_nudged = True
            return Step(text, remark=self._templates("remarks/idle"))
        return Step(text)

    def _act(self, step: Step) -> None:
        started = time.monotonic()
        step.text = encodable(step.text)
        for call in step.calls:
            call.name, call.arguments = encodable([call.name, call.arguments])
            self._has_acted, self._was_nudged = True, False
            self._events.say("tool", tools.summary(call))
            call.result = self._events.redact(self._tools.run(call, result_limit(self._chain.model)))
            self._events.say("output", call.result)
        if time.monotonic() - started < _WAITING_SECONDS:
            self._repeats.add(step)
            if self._repeats.depth >= _REPEATS_TO_WARN:
                step.remark = step.remark or self._templates("remarks/repeating")
        self._events.say("note", step.remark)
        self._conversation.add(step)
        if self._repeats.depth >= _REPEATS_TO_DROP:
            self._repeats = RepeatedSteps()
            self._chain.drop(Outcome("crashed", "it kept repeating itself."))
