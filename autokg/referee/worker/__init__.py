"""The worker, and all that it needs to run an experiment's folds within their limits."""
