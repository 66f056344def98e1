"""Runs cases in fresh processes. loop.py is what is timed; trial/ is the rest of the measured side."""
