"""Reads a public notebook or script without running it, and says what porting it to an experiment takes."""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from autokg.base.text import decode, listing, one_line
from autokg.base.workspace import Workspace
from autokg.contest.competition import Competition

_INPUT = re.compile(r"""["']((?:/kaggle|\.\.)/input\b[^"'\n]*)""")
_TABLE = re.compile(r"""read_(?:csv|parquet|feather|json)\(.*?["']([^"'\n]+\.\w+)["']""")
# What a line does, and what takes its place.
_HABITS = {
    r"\b(?:\w*KFold|TimeSeriesSplit|\w*ShuffleSplit|cross_val\w+|train_test_split|\w+SearchCV)\(": (
        "validates by itself",
        "Keep only the body of the loop over folds: the referee calls fit_predict once for each. For early stopping, "
        "hold out a part of `train`",
    ),
    r"\.(?:to_csv|to_parquet)\(|/kaggle/working": (
        "writes files",
        "Return the predictions for `test`, and write no submission. Other files go in task.artifacts",
    ),
    r"^\s*[!%]\s*(?:uv )?(?:pip3?|conda|mamba) install": (
        "installs packages",
        'Name them in a header: `# /// script`, `# dependencies = ["NAME"]`, `# ///`',
    ),
    r"^\s*(?:!|%%?)(?!\s*(?:uv |pip|conda|mamba))[a-z]|\b(?:get_ipython|display)\(|\.show\(\)": (
        "needs Jupyter or a screen",
        "Leave that out, with the plots",
    ),
    r"\b(?:optuna\.)?create_study\(": (
        "tunes",
        "Write in the settings that it found, or search inside task.once(name, fn), which one fold runs for all",
    ),
}
_TRAINS = re.compile(r"\.(?:fit|train|backward)\(")
_ENTRY_POINT = "def fit_predict(train, test, task)"


@dataclass
class Need:
    # Such as "line 12" or "cell 3".
    places: list[str]
    found: str
    remedy: str

    def __str__(self) -> str:
        return f"It {self.found} ({listing(self.places, 4)}). {self.remedy}."


def lines_of(path: Path) -> list[tuple[str, str]]:
    """Each line of code, with its place. The file is a notebook, a script, or a page that research has fetched."""
    text = decode(path.read_bytes()).replace("\r\n", "\n")
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cells = json.loads(text)["cells"]
        return [
            (f"cell {number}", line)
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
            for line in "".join(cell["source"]).splitlines()
        ]
    lines, is_code = [], True
    for number, line in enumerate(text.split("\n"), 1):
        is_code = "markdown" not in line if line.startswith("# %%") else is_code
        lines += [(f"line {number}", line)] * is_code
    return lines


def as_script(path: Path) -> str:
    """A notebook's cells without their outputs, with its prose as comments. A script stays as it is."""
    text = decode(path.read_bytes()).replace("\r\n", "\n")
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"]]
        return "\n\n".join(
            f"# %% {kind}\n{body if kind == 'code' else textwrap.indent(body, '# ')}" for kind, body in cells
        )
    return text


def parses(source: bytes | str) -> bool:
    return _tree(source) is not None


def defined(source: bytes | str) -> set[str]:
    """The names that a module binds outside its functions and classes. A `*` stands for a star import."""
    names: set[str] = set()
    for node in _outside_functions(_tree(source)):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name)
    return names


def trains(lines: list[tuple[str, str]]) -> bool:
    return any(_TRAINS.search(line) for _, line in lines)


def is_notebook(path: Path, lines: list[tuple[str, str]]) -> bool:
    """Whether it was written for Kaggle or Jupyter, and not for the referee."""
    code = "\n".join(line for _, line in lines)
    return path.suffix == ".ipynb" or bool(_INPUT.search(code) and not re.search(r"def (fit_)?predict\(.*task", code))


def refusal(workspace: Workspace, path: Path, *, has_modules: bool) -> str | None:
    """Why the file cannot run as an experiment, where that is certain without running it."""
    lines, source = lines_of(path), path.read_bytes()
    names, steps = defined(source), [f"- {need}" for need in needs(workspace, lines)]
    has_magics = b"def fit_predict" not in source and any(re.match(r"[!%]+[a-z]", line) for _, line in lines)
    is_jupyter = has_magics or path.suffix in (".ipynb", ".md")
    if not parses(source) or path.suffix == ".ipynb":
        fault = "is a notebook, and an experiment is a plain Python file" if is_jupyter else None
    elif "fit_predict" in names:
        missing = _opens_kaggle_input(source)
        fault = missing and f"reads {one_line(missing, 80)}, which exists only on Kaggle"
    elif names & {"fit", "predict"} or ("*" in names and has_modules) or re.search(rb"\b(globals|exec)\(", source):
        is_script = bool(_opens_kaggle_input(source))
        fault = "defines no function fit_predict(train, test, task)" if is_script else None
    else:
        fault = "defines no function fit_predict(train, test, task), nor fit and predict"
    if not fault:
        return None
    if "fit_predict" not in names:
        steps.insert(0, f"- Put its features and its model in `{_ENTRY_POINT}`, and nothing slow outside that.")
    return "\n".join([f"the file {fault}. Nothing has been run. To port it:", *steps])


def needs(workspace: Workspace, lines: list[tuple[str, str]]) -> list[Need]:
    code = [(place, line) for place, line in lines if not line.lstrip().startswith("#")]
    found = list(_inputs(code, workspace))
    for pattern, (what, remedy) in _HABITS.items():
        if places := [place for place, line in code if re.search(pattern, line)]:
            found.append(Need(list(dict.fromkeys(places)), what, remedy))
    return found


def _inputs(code: list[tuple[str, str]], workspace: Workspace) -> Iterator[Need]:
    competition, kinds = Competition.load(workspace), dict[tuple[str, str], list[str]]()
    paths = [(place, one) for place, line in code for one in _INPUT.findall(line) + _TABLE.findall(line)]
    own = {path.name for folder in (workspace.raw, workspace.external) for path in islice(folder.glob("*"), 1000)}
    # The competition's folder is the one that the sample or the test table is read from. Others may have a train.csv.
    home = {_dataset(one) for _, one in paths if re.search(r"(?i)/(test|sample_?submission)[^/]*$", one)} | {""}
    for place, one in paths:
        is_foreign = len(home) > 1 and _dataset(one) not in home
        kinds.setdefault(_replacement(one, is_foreign, own, competition), []).append(place)
    for (what, remedy), places in list(kinds.items())[:12]:
        yield Need(list(dict.fromkeys(places)), what, remedy)


def _dataset(path: str) -> str:
    found = re.search(r"/input/(?:competitions/|datasets/[^/]+/)?([^/]+)/", path)
    return found[1] if found else ""


def _replacement(given: str, is_foreign: bool, own: set[str], competition: Competition) -> tuple[str, str]:
    """What a path is, and what an experiment uses for it. The notebook's own text is cut down to a file's name."""
    path, files = PurePosixPath(given.removesuffix(".zip")), competition.files
    name, stem = re.sub(r"[^\w.-]+", "_", path.name)[:60], path.name.partition(".")[0]
    tables = {PurePosixPath(one or "").name.partition(".")[0]: role for role, one in vars(files).items() if one}
    if not is_foreign and (role := tables.get(stem) or "sample" * stem.lower().startswith("sample")):
        remedy = (
            "Leave it out" if role == "sample" else f"Use the `{'test' if role == 'test' else 'train'}` it is given"
        )
        return f"reads {name}", remedy
    if not is_foreign and path.name in own:
        return f"reads {name}", f'Use task.{"table" if path.suffix else "path"}("{name}")'
    if not is_foreign and not path.suffix:
        return "names a folder of Kaggle's", "Use `train` and `test`, and task.table(name) or task.path(name) for files"
    where = re.sub(r"[^\w.-]+", "_", _dataset(given))[:60]
    return f"reads {name}{f' of {where}' * bool(where)}, which is not among this competition's files", (
        "Put it in data/external/ for task.table, or add its rows with `autokg data add`, or do without it. Another "
        "notebook's predictions have no CV here"
    )


def _opens_kaggle_input(source: bytes) -> str | None:
    """A path of Kaggle's that the module's top level reads whatever happens, and that is not there."""
    tree = _tree(source)
    plain = (one for one in getattr(tree, "body", []) if isinstance(one, ast.Assign | ast.Expr))
    for node in (node for statement in plain for node in _outside_functions(statement)):
        match node:
            case ast.Call(func=ast.Attribute(attr=name), args=[ast.Constant(value=str(text)), *_]):
                if name.startswith("read_") and _INPUT.match(f"'{text}") and not Path(text).exists():
                    return text
    return None


def _tree(source: bytes | str) -> ast.AST | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
    return None


def _outside_functions(tree: ast.AST | None) -> Iterator[ast.AST]:
    waiting = [tree] if tree else []
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda | ast.IfExp):
            waiting += ast.iter_child_nodes(node)
