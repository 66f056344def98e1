"""One adapter a file. Each exposes a `BACKEND`."""
