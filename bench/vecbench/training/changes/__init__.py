"""The changes that `tune` can make to a script, one kind a file. A change's trial runs the edited source."""
