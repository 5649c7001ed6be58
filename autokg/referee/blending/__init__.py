"""Makes the entry out of the experiments that have passed their audit."""
