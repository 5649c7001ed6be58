"""Works out the task from a download's tables and its overview."""
