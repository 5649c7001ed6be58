"""Which modules are frozen with an experiment."""

import subprocess
import sys

import pytest

from autokg.base.workspace import Workspace
from autokg.experiments import frozen

FILES = {
    "src/first.py": "def later():\n    from kit import second\n",
    "src/kit/__init__.py": "",
    "src/kit/second.py": "from .third import x\nimport first\n",
    "src/kit/third.py": "x = 1\n",
    "src/kit/unused.py": "",
    "src/broken.py": "import first\ndef (",
    "src/plugins/__init__.py": "from importlib import import_module\nget = lambda x: import_module(f'plugins.{x}')",
    "src/plugins/one.py": "",
    "src/bare/inner.py": "",
    "src/json.py": "",
    "src/numpy.py": "",
    "ideas/first.py": "BESIDE = True\n",
}
KIT = ["first.py", "kit/__init__.py", "kit/second.py", "kit/third.py"]


@pytest.fixture
def workspace(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return Workspace(tmp_path)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import first", KIT),
        ("from kit import *", ["kit/unused.py", *KIT]),
        ("import json, numpy, absent", []),
        ("import broken", ["broken.py"]),
        ("import first\ndef (", []),
        ("from bare import inner", ["bare/inner.py"]),
        ("from src.kit.third import x", ["src/kit/__init__.py", "src/kit/third.py"]),
        ("import importlib\nimportlib.import_module('kit.third')", ["kit/__init__.py", "kit/third.py"]),
        ("import plugins", ["plugins/__init__.py", "plugins/one.py"]),
        ("__import__(input())", [name[4:] for name in FILES if name[:4] == "src/" and name[4:-3] not in "json numpy"]),
        ("from . import nothing\nfrom . import *\n__import__('/ideas/first')", []),
    ],
)
def test_what_it_imports_is_frozen_and_no_more(workspace, source, expected):
    (workspace.src / "trial.py").write_text(source)
    kept = frozen.gather(workspace, workspace.src / "trial.py")
    kept.modules.pop("trial.py", None)
    assert kept.modules == {name: FILES[f"src/{name.removeprefix('src/')}"].encode() for name in expected}


def test_a_module_beside_the_file_comes_before_that_of_src(workspace):
    (workspace.root / "ideas/trial.py").write_text("import first, bare.inner")
    kept = frozen.gather(workspace, workspace.root / "ideas/trial.py")
    assert kept.modules == {"first.py": b"BESIDE = True\n", "bare/inner.py": b""}


def test_queueing_an_experiment_and_listing_tables_load_no_pandas():
    code = "import sys, autokg.experiments.frozen, autokg.cli.data; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
