"""Intervals, ranking and stopping rules. Pure functions, with no I/O."""
