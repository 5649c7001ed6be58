"""Changes to a whole workspace: creating it, changing its task, adding outside rows, and freeing disk space."""
