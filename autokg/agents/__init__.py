"""Runs agents under supervision, and holds the built-in agents."""
