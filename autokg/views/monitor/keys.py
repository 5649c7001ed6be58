"""Turns the bytes that a terminal sends into keys, however they are cut up on the way."""

import codecs
import re

_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_KEY = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|.", re.DOTALL)
_UNFINISHED = re.compile(r"\x1b(\[[0-?]*[ -/]*|O)?\Z")
_NAMES = {
    "enter": ("\r", "\n"),
    "escape": ("\x1b",),
    "backspace": ("\x7f", "\x08"),
    "delete": ("\x1b[3~",),
    "left": ("\x1b[D", "\x1bOD", "\x02"),
    "right": ("\x1b[C", "\x1bOC", "\x06"),
    "up": ("\x1b[A", "\x1bOA"),
    "down": ("\x1b[B", "\x1bOB"),
    "home": ("\x1b[H", "\x1bOH", "\x1b[1~", "\x01"),
    "end": ("\x1b[F", "\x1bOF", "\x1b[4~", "\x05"),
    "page up": ("\x1b[5~",),
    "page down": ("\x1b[6~",),
    "interrupt": ("\x03",),
    "leave": ("\x04",),
    "redraw": ("\x0c",),
    "erase line": ("\x15",),
    "erase word": ("\x17",),
}
_NAME_OF = {sent: name for name, spellings in _NAMES.items() for sent in spellings}


class Keys:
    """A key is one character to insert, or a longer name. What is pasted is all characters, its line ends too."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self._is_pasting = False

    def feed(self, data: bytes) -> list[str]:
        """No data means a pause, which tells the Escape key from the start of a sequence."""
        text, self._held = self._held + self._decoder.decode(data), ""
        if (data or self._is_pasting) and (unfinished := _UNFINISHED.search(text)):
            text, self._held = text[: unfinished.start()], unfinished[0]
        keys: list[str] = []
        for sent in _KEY.findall(text):
            if sent in (_PASTE_START, _PASTE_END):
                self._is_pasting = sent == _PASTE_START
            elif self._is_pasting:
                keys += sent.replace("\r", "\n").replace("\0", "")
            elif sent in _NAME_OF:
                keys.append(_NAME_OF[sent])
            elif len(sent) == 1 and sent >= " ":
                keys.append(sent)
        return keys
