"""Figures, intervals, rankings and stopping rules. Its functions are pure."""
