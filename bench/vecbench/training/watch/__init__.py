"""Runs inside a user's training script, and notes the envs that it builds and when it steps them.

It imports no library before the script does, since a script may set variables that a library reads on import.
"""
