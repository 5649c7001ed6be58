"""The items that a task file prepares. They lie in data/items-<hash>/, which takes the place of data/raw for folds."""
