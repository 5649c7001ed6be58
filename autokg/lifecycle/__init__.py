"""Changes to a whole workspace: creating, restoring, steering and cleaning it, and changing its task or rows."""
