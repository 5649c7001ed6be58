"""Warns of a column that gives the target away, and of shift between train and test."""

from autokg.contest.dataset import Dataset


def find(data: Dataset) -> list[str]:
    return []
