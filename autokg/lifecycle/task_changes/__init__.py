"""Changes of the folds, the metric or the target in a workspace that has results."""
