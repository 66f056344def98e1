"""Starts trials, gives them turns, and records what they measure."""
