"""All about a real training run: launching a script, watching it, and proving a change to it."""
