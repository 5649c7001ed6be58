"""Looks at the data: its profile, its figures, and signs of leaks and of shift."""
