"""What the competition asks: its data, task, metric, submission format and host."""
