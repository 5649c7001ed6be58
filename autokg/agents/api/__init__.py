"""The `api` agent: a small tool loop over a model API, for people with a key and no agent program."""
