"""The Python half of the loop: the clerk, its steps, and recovery after an agent call or a crash."""
