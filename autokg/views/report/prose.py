"""Renders an agent's Markdown, without raw HTML, images or non-web links."""

import re
from functools import cache

from markdown_it import MarkdownIt

from autokg.base.text import printable
from autokg.views.report.markup import Html


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return re.match(r"https?://", url, re.IGNORECASE) is not None


def rendered(text: str) -> Html:
    parser = _parser()
    tokens = parser.parse(printable(text))
    for token in tokens:
        # A table's alignment is a style attribute, which the page's policy forbids.
        token.attrs.pop("style", None)
        if token.type.startswith("heading_"):
            token.tag = "h5" if token.tag in ("h1", "h2") else "h6"
    # Again, since an entity can spell a control character.
    return Html(printable(parser.renderer.render(tokens, parser.options, {})))


@cache
def _parser() -> MarkdownIt:
    return _Markdown("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
