"""Audits: a score is provisional until its records have been checked, and one of its folds replayed without labels."""
