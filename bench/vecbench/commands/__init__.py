"""The pipelines of the commands that measure within a time budget."""
