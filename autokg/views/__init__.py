"""What people and agents read: status, scores, prompts and summaries."""
