def send(workspace, settings, event, message): pass
