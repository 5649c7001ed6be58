"""The `api` agent: a small tool loop over a model API, for users with a key and no agent program."""
