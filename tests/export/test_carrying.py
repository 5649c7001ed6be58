"""Which code is carried, and that it arrives as it was written."""

import ast

from hypothesis import given, settings
from hypothesis import strategies as st

from autokg.export import closure, document


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["'", "'''", '"', '"""', "\\", "\n", "\r", "\x0c", "\x1b", "\u202e", "é", "n", " "])))
def test_any_source_survives_being_quoted(pieces):
    text = "".join(pieces) + "\n"
    assert ast.literal_eval(document._literal(text)) == text


def test_imports_are_followed_into_functions_and_packages(tmp_path):
    files = {
        "first.py": b"# coding: latin-1\nimport json, torch.nn\ndef later():\n    from kit import second  # \xe9\n",
        "kit/__init__.py": b"",
        "kit/second.py": b"from .third import x\nimport first\n",
        "kit/third.py": b"x = 1\n",
        "kit/unused.py": b"import cv2\n",
    }
    (tmp_path / "kit").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    found = closure.reached(["first", "numpy"], tmp_path)
    assert [module.name for module in found] == list(files)[:-1]
    assert found[0].text.startswith("# coding: utf-8") and "é" in found[0].text
    assert closure.foreign([name for module in found for name in module.imports()], found) == {"torch"}
