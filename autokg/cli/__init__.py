"""The commands, one module each: they parse arguments, call the layers below and print. See `grammar.py`."""
