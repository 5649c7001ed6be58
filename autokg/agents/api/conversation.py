"""The task and the steps so far, in a form that the model in use can take and that fits its window.

Steps are only ever appended, which keeps a provider's cache and its thinking signatures valid. When that cannot go
on (the window is full, or another model takes over), they are folded into a short log in the first message.
"""

import json
from dataclasses import replace

from autokg.agents.api import text_protocol
from autokg.agents.api.contract import Prompt, Step, Tool
from autokg.agents.api.events import Events
from autokg.agents.api.models import Model
from autokg.agents.api.tools import summary
from autokg.agents.api.wording import Wording
from autokg.base.text import clip, one_line

# On the low side for prose, because code and figures take more tokens.
BYTES_PER_TOKEN = 3
_LONGEST_RESULT = 20_000


class Conversation:
    def __init__(self, task: str, tools: list[Tool], wording: Wording, events: Events) -> None:
        self._task = task
        self._tools = tools
        self._wording = wording
        self._events = events
        self._folded: list[Step] = []
        self._live: list[Step] = []
        self._opening: list[str] = []
        self._shape: tuple[object, ...] = ()
        # What the provider last counted beyond the estimate.
        self._correction = 0

    @property
    def begun(self) -> bool:
        return bool(self._folded or self._live)

    def add(self, step: Step) -> None:
        self._live.append(step)

    def counted(self, prompt: Prompt, tokens: int) -> None:
        """Learn a prompt's true size. A much lower count is not believed: some servers cut a prompt and say nothing."""
        estimate = size(prompt)
        self._correction = max(tokens - estimate, -estimate // 4)

    def fold(self) -> bool:
        """Whether there was anything to fold."""
        live, self._live, self._opening = self._live, [], []
        self._folded += live
        return bool(live)

    def prompt(self, model: Model) -> Prompt:
        shape = (model.label, model.tools == "text", model.window)
        if shape != self._shape:
            self._shape, self._correction = shape, 0
            self.fold()
        elif self._live and size(self._prompt(model)) + self._correction > model.window - model.max_output:
            self._events.say("note", "The window is full, so the steps so far were shortened to a log.")
            self._correction = 0
            self.fold()
        return self._prompt(model)

    def _prompt(self, model: Model) -> Prompt:
        self._opening = self._opening or self._open(model)
        in_text = model.tools == "text"
        opening, steps = list(self._opening), []
        for live in self._live:
            step = self._as_text(live) if in_text else replace(live)
            # Providers refuse an empty message, and a small model would copy any filler put in its place.
            if step.text or step.calls:
                steps.append(step)
            elif steps:
                steps[-1].remark = f"{steps[-1].remark}\n\n{step.remark}".strip()
            else:
                opening.append(step.remark)
        if in_text:
            return Prompt("", opening, steps, [], model.max_output)
        return Prompt(self._wording("system"), opening, steps, self._tools, model.max_output)

    def _open(self, model: Model) -> list[str]:
        rules = self._wording("system")
        protocol = self._wording("text_protocol", tools="\n".join(map(text_protocol.describe, self._tools)))
        room = (model.window - model.max_output) * BYTES_PER_TOKEN - len(rules) - len(protocol)
        task = _within(self._task, room * 2 // 3)
        if task != self._task:
            self._events.say(
                "note",
                f"The prompt is too long for a window of {model.window:,} tokens, so its middle was cut. "
                f"If {model.name} has a larger one, set context_tokens for it under api.models.",
            )
        # Some models have no system role. The protocol goes last, where a small model heeds it most.
        opening = [f"{rules}\n\n{task}\n\n{protocol}" if model.tools == "text" else task]
        if self._folded:
            log = _log(self._folded, (room - _bytes(task)) // 2, result_limit(model))
            opening.append(self._wording("remarks/digest", count=len(self._folded), log=log))
        return opening

    def _as_text(self, step: Step) -> Step:
        said = [step.text, *(text_protocol.render(call) for call in step.calls)]
        told = [*(self._wording("remarks/result", result=call.result) for call in step.calls), step.remark]
        return Step("\n".join(filter(None, said)), remark="\n".join(filter(None, told)))


def result_limit(model: Model) -> int:
    """In characters: about a sixth of the window."""
    return min(_LONGEST_RESULT, model.window // 2)


def size(prompt: Prompt) -> int:
    """An estimate, in tokens."""
    texts = [prompt.system, *prompt.opening, *(str(vars(tool)) for tool in prompt.tools)]
    for step in prompt.steps:
        texts += [step.text, step.remark]
        texts += [json.dumps(call.arguments, ensure_ascii=False) + call.result for call in step.calls]
    return sum(map(_bytes, texts)) // BYTES_PER_TOKEN


def _log(steps: list[Step], room: int, longest: int) -> str:
    """The latest steps in full in the first half of the room, then a line or two each, then nothing."""
    entries: list[str] = []
    left = room
    for step in reversed(steps):
        entry = _within(_entry(step, longest), room // 2)
        if entries and left - _bytes(entry) < room // 2:
            entry = _brief_entry(step)
        left -= _bytes(entry) + 2
        if left < 0:
            break
        entries.append(entry)
    return "\n\n".join(reversed(entries))


def _entry(step: Step, longest: int) -> str:
    done = [f"$ {clip(summary(call), longest)}\n{clip(call.result, longest)}" for call in step.calls]
    return "\n".join(filter(None, (step.text, *done, step.remark)))


def _brief_entry(step: Step) -> str:
    done = [f"$ {one_line(summary(call), 120)}\n{' '.join(call.result[-120:].split())}" for call in step.calls]
    return "\n".join(filter(None, (one_line(step.text), *done)))


def _within(text: str, most_bytes: int) -> str:
    return text if _bytes(text) <= most_bytes else clip(text, max(0, most_bytes) * len(text) // _bytes(text))


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
