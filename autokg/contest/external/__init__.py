"""Outside tables whose rows are added to the training rows."""
