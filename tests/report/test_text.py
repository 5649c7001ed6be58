"""Whatever an agent writes stays text."""

from html.parser import HTMLParser

from hypothesis import given, settings
from hypothesis import strategies as st

from autokg.base.text import printable
from autokg.views.report import prose, source
from autokg.views.report.markup import tag

PIECES = [*"<>&\"'\\\n #`*()|-x\u202e", '"""', "\n\n", "```", "[a]", "![a]", "|a|b|\n|:-|-:|\n", "<script>", "</pre>",
          "<img src=x>", "(javascript:alert(1))", "(data:text/html,x)", "<http://localhost/>", "[a]: vbscript:x\n",
          '(http://localhost/ "t")', "&#x202e;", "&lt;", "\x1b[2J", "1.", "if"]  # fmt: skip
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
QUICK = settings(max_examples=200, derandomize=True, deadline=None, database=None)
PROSE = set("p h5 h6 ul ol li em strong s code pre blockquote hr br a table thead tbody tr th td".split())  # noqa: SIM905


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(markup)
        self.close()

    def handle_starttag(self, name, attributes):
        self.tags.add(name)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@QUICK
@given(TEXTS)
def test_markdown_gives_only_harmless_elements(text):
    page = Parsed(prose.rendered(text))
    assert page.tags <= PROSE and page.text == printable(page.text)
    for name, value in page.attributes:
        assert name in ("title", "start") or value.startswith({"href": "http://", "class": "language-"}[name])


@QUICK
@given(TEXTS)
def test_code_and_attributes_read_as_they_were_written(text):
    code, element = Parsed(source.coloured(text)), Parsed(tag("p", text, title=text))
    assert code.text == element.text == printable(text) and code.tags <= {"pre", "b", "i", "u", "s"}
    assert element.attributes == [("title", printable(text))]


def test_markdown_keeps_its_structure_and_its_links_to_the_web():
    page = prose.rendered("## Plan\n\n1. **bold** [docs](https://example.org/a) <b>raw</b>\n\n|a|\n|-:|\n|1|")
    assert (
        '<h5>Plan</h5>\n<ol>\n<li><strong>bold</strong> <a href="https://example.org/a">docs</a> &lt;b&gt;raw' in page
    )
    assert "<td>1</td>" in page


def test_code_is_coloured():
    marked = source.coloured("if x1: y = '# no' + 2  # if")
    assert "<b>if</b> x1: y = <u>'# no'</u> + <s>2</s>  <i># if</i>" in marked
