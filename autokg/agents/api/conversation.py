"""The message history, fitted to the current model's tool protocol and context window.

Steps are only appended, which keeps a provider's prompt cache and thinking signatures valid. When the window is full
or another model takes over, they are compacted into a short log in the first message.
"""

import json
from dataclasses import replace

from autokg.agents.api import text_protocol
from autokg.agents.api.contract import Prompt, Step, Tool
from autokg.agents.api.events import Events
from autokg.agents.api.models import Model
from autokg.agents.api.templates import Templates
from autokg.agents.api.tools import summary
from autokg.base.text import clip, one_line

# On the low side for prose, because code and figures take more tokens.
BYTES_PER_TOKEN = 3
_LONGEST_RESULT = 20_000


class Conversation:
    def __init__(self, task: str, tools: list[Tool], templates: Templates, events: Events) -> None:
        self._task = task
        self._tools = tools
        self._templates = templates
        self._events = events
        self._compacted: list[Step] = []
        self._steps: list[Step] = []
        self._opening: list[str] = []
        self._shape: tuple[object, ...] = ()
        # The provider's last token count, minus the estimate.
        self._correction = 0

    @property
    def begun(self) -> bool:
        return bool(self._compacted or self._steps)

    def add(self, step: Step) -> None:
        self._steps.append(step)

    def calibrate(self, prompt: Prompt, tokens: int) -> None:
        """Calibrate the size estimate. A much lower count is distrusted: some servers silently truncate a prompt."""
        estimate = size(prompt)
        self._correction = max(tokens - estimate, -estimate // 4)

    def compact(self) -> bool:
        """Compact the steps into the log. Returns whether there were any."""
        original, self._steps, self._opening = self._steps, [], []
        self._compacted += original
        return bool(original)

    def prompt(self, model: Model) -> Prompt:
        shape = (model.label, model.tools == "text", model.window)
        if shape != self._shape:
            self._shape, self._correction = shape, 0
            self.compact()
        elif self._steps and size(self._prompt(model)) + self._correction > model.window - model.max_output:
            self._events.say("note", "The window is full, so the steps so far were shortened to a log.")
            self._correction = 0
            self.compact()
        return self._prompt(model)

    def _prompt(self, model: Model) -> Prompt:
        self._opening = self._opening or self._open(model)
        in_text = model.tools == "text"
        opening, steps = list(self._opening), []
        for original in self._steps:
            step = self._as_text(original) if in_text else replace(original)
            # Providers refuse an empty message, and a small model would copy any filler put in its place.
            if step.text or step.calls:
                steps.append(step)
            elif steps:
                steps[-1].remark = f"{steps[-1].remark}\n\n{step.remark}".strip()
            else:
                opening.append(step.remark)
        if in_text:
            return Prompt("", opening, steps, [], model.max_output)
        return Prompt(self._templates("system"), opening, steps, self._tools, model.max_output)

    def _open(self, model: Model) -> list[str]:
        rules = self._templates("system")
        protocol = self._templates("text_protocol", tools="\n".join(map(text_protocol.describe, self._tools)))
        budget = (model.window - model.max_output) * BYTES_PER_TOKEN - len(rules) - len(protocol)
        task = _truncate(self._task, budget * 2 // 3)
        if task != self._task:
            self._events.say(
                "note",
                f"The prompt is too long for a window of {model.window:,} tokens, so its middle was cut. "
                f"If {model.name} has a larger one, set context_tokens for it under api.models.",
            )
        # Some models have no system role. The protocol goes last, where a small model follows it best.
        opening = [f"{rules}\n\n{task}\n\n{protocol}" if model.tools == "text" else task]
        if self._compacted:
            log = _log(self._compacted, (budget - _bytes(task)) // 2, result_limit(model))
            opening.append(self._templates("remarks/digest", count=len(self._compacted), log=log))
        return opening

    def _as_text(self, step: Step) -> Step:
        assistant = [step.text, *(text_protocol.render(call) for call in step.calls)]
        user = [*(self._templates("remarks/result", result=call.result) for call in step.calls), step.remark]
        return Step("\n".join(filter(None, assistant)), remark="\n".join(filter(None, user)))


def result_limit(model: Model) -> int:
    """The longest tool result, in characters: about a sixth of the window."""
    return min(_LONGEST_RESULT, model.window // 2)


def size(prompt: Prompt) -> int:
    """The estimated number of tokens."""
    texts = [prompt.system, *prompt.opening, *(str(vars(tool)) for tool in prompt.tools)]
    for step in prompt.steps:
        texts += [step.text, step.remark]
        texts += [json.dumps(call.arguments, ensure_ascii=False) + call.result for call in step.calls]
    return sum(map(_bytes, texts)) // BYTES_PER_TOKEN


def _log(steps: list[Step], budget: int, longest: int) -> str:
    """The compacted history: the latest steps in full in half of the budget, and older ones in a line or two each."""
    entries: list[str] = []
    left = budget
    for step in reversed(steps):
        entry = _truncate(_entry(step, longest), budget // 2)
        if entries and left - _bytes(entry) < budget // 2:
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


def _truncate(text: str, most_bytes: int) -> str:
    return text if _bytes(text) <= most_bytes else clip(text, max(0, most_bytes) * len(text) // _bytes(text))


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
