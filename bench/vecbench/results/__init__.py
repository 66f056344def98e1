"""Stored runs, and the figures that derive from them."""
