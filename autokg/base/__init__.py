"""What every layer shares: the workspace, its settings and state files. Importing it is quick."""
