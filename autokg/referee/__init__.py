"""Runs experiments on fixed folds, scores them, and blends them into the entry."""
