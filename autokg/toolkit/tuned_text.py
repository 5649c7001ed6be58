"""Fine-tuning on text. Call `.fit(train)` in an experiment's `fit`, and `.predict(test)` in `predict`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy import ndarray

from autokg.runtime.task import Task
from autokg.toolkit.finetuning import Examples, FineTuned
from autokg.toolkit.spans import text_column
from autokg.toolkit.targets import Targets

# A tokeniser is slow on what would be cut off anyway.
CHARACTERS_A_TOKEN = 20
_TOKENS_AT_ONCE = 4096
_MOST_CATEGORIES = 5


class FineTunedText(FineTuned):
    """Fine-tunes a pretrained text encoder `model` (a hub name or a folder) for classes, tags or values: `.fit(train)`,
    then `.predict(test)`. It reads `columns` (default: the texts, and the categories if they are few) up to `tokens`.
    The last column is one text of a pair, and the others together are the other. It fits the schedule to the time.
    """

    model: str | Path = "sentence-transformers/all-MiniLM-L6-v2"
    columns: list[str] | None = None
    tokens: int = 256

    _usual: ClassVar[tuple[int, int, int]] = 100_000, 2, 5

    def _inspect(self, train: pd.DataFrame, folder: Path) -> None:
        self.targets_ = Targets(train, self.task)
        self._read(train, self.columns or text_columns(train, self.task), folder)

    def _read(self, train: pd.DataFrame, columns: list[str], folder: Path) -> None:
        from autokg.toolkit.networks import language

        if not columns or set(columns) - set(train.columns):
            raise ValueError(f"{type(self).__name__} needs text columns of `train`, and got {columns or 'none'}")
        self.columns_ = list(columns)
        self.blueprint_["tokeniser"] = language.tokeniser(folder)

    def _network(self, folder: Path | None) -> Any:
        from autokg.toolkit.networks import heads, language

        encoder = language.TextEncoder(self.blueprint_, folder, is_pair=len(self.columns_) > 1)
        return heads.RowNetwork(encoder, self.targets_.kind, self.targets_.bias)

    def _examples(self, rows: pd.DataFrame, slides: bool = False) -> Examples:
        from autokg.toolkit.networks import language

        *others, last = (rows[name].astype("str").fillna("") for name in self.columns_)
        most = CHARACTERS_A_TOKEN * self.tokens
        texts = list(last if slides else last.str[:most])
        if others:
            texts = [("; ".join(first)[:most], text) for *first, text in zip(*others, texts, strict=True)]
        found = language.windows(self.blueprint_, texts, self.tokens, slides=slides)
        lengths = np.array([one.tokens.shape[1] for one in found], int)
        return Examples(
            np.array([one.row for one in found], int),
            lambda places: language.padded([found[at].tokens for at in places]),
            max(1, _TOKENS_AT_ONCE // lengths.max(initial=1)), lengths, found,
        )  # fmt: skip


class FineTunedSpans(FineTunedText):
    """Fine-tunes a pretrained text encoder `model`, for a task whose prediction is each character's probability of
    lying in a span of a text: `.fit(train)`, then `.predict(test)`. The other `columns`, such as a question, are its
    context. A text of more than `tokens` is read in overlapping windows. It fits the schedule to the fold's time.
    """

    # The ends of spans are noisy labels, which further epochs learn by heart.
    _usual: ClassVar[tuple[int, int, int]] = 30_000, 2, 4

    def _inspect(self, train: pd.DataFrame, folder: Path) -> None:
        text = text_column(train, self.task)
        others = [name for name in self.columns or text_columns(train, self.task) if name != text]
        self._read(train, [*others, text], folder)
        starts = [np.diff(np.asarray(one) > 0.5, prepend=False).sum() for one in self.task.perfect(train.head(1000))]
        self.is_single_ = bool(np.mean(np.array(starts) <= 2) > 0.95)

    @property
    def _part(self) -> int:
        from autokg.toolkit.networks import language

        return language.SECOND if len(self.columns_) > 1 else language.FIRST

    def _network(self, folder: Path | None) -> Any:
        from autokg.toolkit.networks import language

        return language.SpanNetwork(language.TextEncoder(self.blueprint_, folder), self._part, self.is_single_)

    def _examples(self, rows: pd.DataFrame, slides: bool = True) -> Examples:
        return super()._examples(rows, slides)

    def _labels(self, train: pd.DataFrame, examples: Examples) -> Callable[[ndarray], ndarray]:
        from autokg.toolkit.networks import language

        sums, labels, part = [np.r_[0, np.cumsum(one)] for one in self.task.perfect(train)], [], self._part
        for window in examples.source:
            starts, stops = (window.offsets * (window.tokens[2] == part)[:, None]).T
            labels.append((sums[window.row][stops] - sums[window.row][starts] > (stops - starts) / 2).astype("float32"))
        return lambda places: language.padded([labels[at] for at in places])

    def _predictions(self, test: pd.DataFrame, examples: Examples, outputs: Any) -> Any:
        sizes, part = test[self.columns_[-1]].fillna("").str.len(), self._part
        chances = [np.full(size, np.nan, "float32") for size in sizes]
        for at, output in outputs:
            window = examples.source[at]
            own, is_text = chances[window.row], window.tokens[2] == part
            for (start, stop), chance in zip(window.offsets[is_text], output[: len(is_text)][is_text], strict=True):
                own[start:stop] = np.fmax(own[start:stop], chance)
        return [_bridged(one) for one in chances]


def text_columns(rows: pd.DataFrame, task: Task) -> list[str]:
    """The columns to read as text, ending with the most varied. Short phrases are typed as categories."""
    words = [name for name, kind in task.columns.items() if name in rows and kind == "text"]
    labels = [name for name, kind in task.columns.items() if kind == "category" and name in rows]
    labels = [name for name in labels if rows[name].dtype == "str"]
    names = [*labels * (len(labels) <= _MOST_CATEGORIES), *words]
    return sorted(names, key=lambda name: rows[name].drop_duplicates().astype("str").str.len().sum())


def _bridged(chances: ndarray) -> ndarray:
    """A character of no token, such as a space, lies in a span only if the tokens on both sides do."""
    is_known, places = ~np.isnan(chances), np.arange(len(chances))
    edged = np.append(np.nan_to_num(chances), np.float32(0))
    before = np.maximum.accumulate(np.where(is_known, places, -1))
    after = np.minimum.accumulate(np.where(is_known, places, len(chances))[::-1])[::-1]
    return np.minimum(edged[before], edged[after])
