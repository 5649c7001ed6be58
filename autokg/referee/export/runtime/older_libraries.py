"""Makes pandas 2, which Kaggle's image has, behave as pandas 3 did when the experiments were scored."""

from typing import Any

import pandas as pd


def adapt() -> None:
    version = tuple(int(part) for part in pd.__version__.split(".")[:2])
    if version >= (3, 0):
        return
    pd.set_option("mode.copy_on_write", True)
    pd.set_option("future.infer_string", True)
    if version < (2, 3):
        _name_the_string_dtype()


def _name_the_string_dtype() -> None:
    """pandas 2.2 has the dtype that later ones call "str". By that name it makes objects, and "nan" of a gap."""
    by_name = pd.StringDtype.construct_from_string

    def construct_from_string(cls: Any, string: str) -> Any:
        return cls("pyarrow_numpy") if isinstance(string, str) and string == "str" else by_name(string)

    pd.StringDtype.construct_from_string = classmethod(construct_from_string)
