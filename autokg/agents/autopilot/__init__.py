"""The agent that needs no model: it works through a table of moves, and then refines and tunes the best."""
