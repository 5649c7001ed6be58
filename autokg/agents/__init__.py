"""Calls an agent under supervision, and holds the built-in agent commands."""
