"""Keeps a user's script from changing their files and from reaching their experiment trackers.

Most of it runs inside the script, so it imports only the standard library.
"""
