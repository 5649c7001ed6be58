"""Decodes text, and formats text from data, users and models so that it is safe and short enough to show."""

import json
import re
from collections.abc import Iterable
from typing import Any

from charset_normalizer import from_bytes

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape control characters, so that a terminal shows an escape sequence instead of executing it."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= width else flat[: width - 1] + "…"


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a long text: errors and conclusions tend to come last."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters cut …]\n{text[len(text) - half :]}"


def listing(names: Iterable[object], most: int = 6) -> str:
    items = [str(name) for name in names]
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02d}s" if minutes else f"{rest}s"
    return f"{minutes // 60}h{minutes % 60:02d}m"


def figure(score: float | None, error: float | None = None) -> str:
    """A score, with its standard error where there is one. An exact score has none."""
    if score is None:
        return "-"
    if 0 < max(abs(score), error or 0) < 1e-4:
        return f"{score:.2e} ± {error:.1e}" if error else f"{score:.2e}"
    digits = 5 if abs(score) < 10 else 3 if abs(score) < 1000 else 1
    if error and error > 1e-12 * abs(score) and not round(error, digits):
        return f"{score:.{digits}f} ± {error:.1e}"
    return f"{score:.{digits}f} ± {error:.{digits}f}" if error else f"{score:.{digits}f}"


def size(count: float) -> str:
    for unit in ("bytes", "KB", "MB", "GB"):
        if count < 1000 or unit == "GB":
            break
        count /= 1024
    return f"{count:,.{0 if count >= 10 or count % 1 == 0 else 1}f} {unit}"


def encoding(raw: bytes) -> str:
    """The first of these in which the bytes are valid: UTF-8 or UTF-16 (BOM or not), Windows-1252, Latin-1."""
    return _decoded(raw).encoding.replace("utf_8", "utf_8_sig")


def decode(raw: bytes) -> str:
    return str(_decoded(raw))


def _decoded(raw: bytes) -> Any:
    # An empty sample turns the library's statistics off, so that validity alone decides. They misread valid UTF-8.
    candidates = [json.detect_encoding(raw).removesuffix("-sig"), "cp1252", "latin-1"]
    return from_bytes(raw, steps=1, chunk_size=0, cp_isolation=candidates, preemptive_behaviour=False).best()
