"""The worker: one process for each workspace, which schedules folds and replays within their limits."""
