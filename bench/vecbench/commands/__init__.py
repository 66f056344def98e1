"""One command a module or folder. Commands don't import each other."""
