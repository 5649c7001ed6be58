"""The Python that autokg's loop and its agents call."""
