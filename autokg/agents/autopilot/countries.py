"""Finds the country whose holidays a forecast should know."""

import re
from collections.abc import Iterable


def named_in(overview: str, columns: Iterable[str]) -> str | None:
    """The ISO code of the only country that the text names. None where a column gives each row's own."""
    if any(re.search(r"(?i)country|\bnation", name) for name in columns):
        return None
    from holidays.registry import COUNTRIES

    spellings = {code: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) for name, code, *_ in COUNTRIES.values()}
    found = [code for code, name in spellings.items() if re.search(rf"\b{name}\b", overview)]
    return found[0] if len(found) == 1 else None
