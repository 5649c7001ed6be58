"""The dashboard: the runner, status and scores panes, each in a terminal of its own or all in one."""
