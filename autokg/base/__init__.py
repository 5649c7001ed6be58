"""What every layer shares: the workspace, its settings and state files. Standard library only, so it loads fast."""
