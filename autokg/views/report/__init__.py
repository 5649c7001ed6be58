def refresh(workspace): pass
