"""Error analysis, comparisons, and the results of probes and screens.

It may call a task file or a metric file, so the worker runs it: see `steps`. `stored` is what other processes import.
"""
