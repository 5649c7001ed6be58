"""What people and agents read: status, scores, briefs and summaries."""
