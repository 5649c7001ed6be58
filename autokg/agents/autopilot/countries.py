"""Finds the country whose holidays a forecast should know."""

import re


def named_in(overview: str) -> str | None:
    """The ISO code of the only country that the text names."""
    from holidays.registry import COUNTRIES

    spellings = {code: re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) for name, code, *_ in COUNTRIES.values()}
    found = [code for code, name in spellings.items() if re.search(rf"\b{name}\b", overview)]
    return found[0] if len(found) == 1 else None
