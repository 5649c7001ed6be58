"""Matches a sample's columns with the labels, for layouts whose labels are numbers or classes."""

from dataclasses import dataclass

import pandas as pd

from autokg.contest.inference import targets
from autokg.contest.layouts.source import Code, fill, lines
from autokg.contest.reading.sources import Sources


@dataclass
class Answers:
    labels: list[str]
    # The submission's header for each label, or for each of `classes`.
    headers: list[str]
    classes: list[str]

    @property
    def constants(self) -> Code:
        return lines(
            fill("LABELS = $labels", labels=self.labels),
            fill("CLASSES = $classes", classes=self.classes) if self.classes else "",
            fill("HEADERS = $headers", headers=self.headers) if self._are_renamed else "",
        )

    @property
    def columns(self) -> Code:
        """`render`'s predictions under the submission's headers."""
        return Code("predictions.set_axis(HEADERS, axis=1)" if self._are_renamed else "predictions")

    @property
    def _are_renamed(self) -> bool:
        return self.headers != (self.classes or self.labels)


def find(train: pd.DataFrame, inputs: list[str], headers: list[str], named: list[str]) -> Answers:
    """As for a plain table. The labels are among the train columns that are no `inputs`, or are `named` by --target."""
    tables = Sources(train, train[inputs].head(100), None)
    found = targets.infer_targets(tables, targets.Identity("", "", ""), headers, "the sample submission", named)
    classes = {header: name for name, header in found.class_headers.items()}
    in_order = [header for header in headers if header in classes]
    return Answers(found.columns, in_order or found.headers, [classes[header] for header in in_order])
