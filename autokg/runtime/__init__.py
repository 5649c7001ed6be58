"""Everything that one fold needs. The worker, a replay, a Ray node and an export all run this code."""
