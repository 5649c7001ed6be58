"""The tool loop: ask the model, run its calls, tell it the results, until it calls nothing."""

import json
import time
from typing import Any

from autokg.agents.api import text_protocol, tools
from autokg.agents.api.contract import Reply, Step
from autokg.agents.api.conversation import Conversation, result_limit
from autokg.agents.api.events import Events
from autokg.agents.api.models import lineup
from autokg.agents.api.repetition import Rut
from autokg.agents.api.roster import Ended, Roster
from autokg.agents.api.wording import Wording
from autokg.agents.contract import Outcome
from autokg.base.config import Config
from autokg.base.errors import UserError
from autokg.base.workspace import Workspace

# Steps in a row that bring nothing new, before the model is told so and before it is given up on.
_RUT_WARNING, _RUT_LIMIT = 2, 5
# A step that takes this long is waiting for something, and may well be repeated.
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
        models = lineup(settings.agent.model, settings.api)
        keys = {model.key_variable for model in models if model.key_variable}
        events.hide(keys)
        self._events = events
        self._wording = Wording(workspace)
        self._tools = tools.Tools(workspace, settings.agent, keys, events, self._wording)
        self._conversation = Conversation(task, self._tools.offered, self._wording, events)
        self._roster = Roster(models, settings, events, cost_left)
        self._rut = Rut()
        self._has_acted = self._was_nudged = False

    def run(self, max_steps: int) -> Outcome:
        for _ in range(max_steps):
            step = self._read(self._roster.ask(self._conversation))
            if not step.calls and not step.remark:
                return Outcome("ok")
            self._act(step)
        return Outcome("crashed", f"it was not done after api.max_steps ({max_steps}) replies")

    def _read(self, reply: Reply) -> Step:
        """What a reply asks for. Nothing of one that is not whole is run, or even kept."""
        model = self._roster.model
        if reply.finish != "stop":
            return Step("", remark=self._wording(f"remarks/{reply.finish}"))
        in_text = model.tools == "text"
        may_turn = model.tools == "auto" and not model.large
        words, written = reply.text.strip(), None
        if in_text or not model.large:
            untagged = tools.ARGUMENTS if in_text or not self._has_acted else ()
            words, written = text_protocol.parse(reply.text, untagged)
        self._events.say("text", words)
        if reply.calls:
            return Step(words, reply.calls, native=reply.native)
        if may_turn and (written or not self._has_acted):
            # The server does not pass this model's calls on, or never told it of the tools.
            self._events.say("note", "Calling tools in plain text.")
            model.tools, in_text = "text", True
        if written and in_text:
            if written.arguments is None:
                return Step(words, remark=self._wording("remarks/malformed"))
            return Step(words, [written])
        if not self._was_nudged and (not words or (in_text and not self._has_acted)):
            self._was_nudged = True
            return Step(words, remark=self._wording("remarks/idle"))
        return Step(words)

    def _act(self, step: Step) -> None:
        started = time.monotonic()
        step.text = _encodable(step.text)
        for call in step.calls:
            call.name, call.arguments = _encodable([call.name, call.arguments])
            self._has_acted, self._was_nudged = True, False
            self._events.say("tool", tools.summary(call))
            call.result = self._events.redact(self._tools.run(call, result_limit(self._roster.model)))
            self._events.say("output", call.result)
        if time.monotonic() - started < _WAITING_SECONDS:
            self._rut.add(step)
            if self._rut.depth >= _RUT_WARNING:
                step.remark = step.remark or self._wording("remarks/repeating")
        self._events.say("note", step.remark)
        self._conversation.add(step)
        if self._rut.depth >= _RUT_LIMIT:
            self._rut = Rut()
            self._roster.drop(Outcome("crashed", "it kept repeating itself."))


def _encodable(value: Any) -> Any:
    """JSON can spell half a surrogate pair, which could be neither run nor sent back."""
    return json.loads(
        json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
